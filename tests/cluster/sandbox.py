"""A throwaway host for tests that change packages or the firewall, and the ways to run gpufleet on it."""

import json
import shlex
import subprocess

from gpufleet.admin import bundle
from gpufleet.common.remote import ANSWER_MARK
from gpufleet.errors import UserError
from labctl import sandbox
from labctl.state import REPOSITORY

_PACK_SOURCES = ("tar", "-c", "--exclude=__pycache__", "-C", REPOSITORY / "src", "gpufleet")


class Sandbox(sandbox.Sandbox):
    def call(self, function, **request):
        """As an action plugin calls it."""
        program = bundle.program(function.__module__, function.__name__)
        command = f"python3 -I -S -c {shlex.quote(bundle.BOOTSTRAP)} {len(program)}"
        output = self.run(command, program + json.dumps({"check": False, **request}).encode())
        answer = json.loads(output.partition(ANSWER_MARK)[2])
        if "error" in answer:
            raise UserError(answer["error"])
        return answer["result"]

    def evaluate(self, module, expression):
        """For what no action calls directly. The expression sees the module's names."""
        self.run("mkdir -p /opt/src; tar -x -C /opt/src", subprocess.check_output(_PACK_SOURCES))
        code = f"import json, {module} as module; print(json.dumps(eval({expression!r}, vars(module))))"
        return json.loads(self.run(f"PYTHONPATH=/opt/src python3 -c {shlex.quote(code)}"))

    def play(self, playbook, hosts, *arguments):
        """Every host of the inventory's text is this sandbox."""
        ssh, inventory = self._folder / "ssh", self._folder / "hosts.ini"
        ssh.write_text(f'#!/bin/bash\nexec {shlex.join(self._enter)} sh -c "${{@: -1}}"\n')
        ssh.chmod(0o755)
        way_in = f"ansible_ssh_executable={ssh}\nansible_ssh_transfer_method=piped\nansible_become=false\n"
        inventory.write_text(f"{hosts}\n[all:vars]\n{way_in}")
        argv = ["ansible-playbook", "--inventory", inventory, playbook, *arguments]
        done = subprocess.run(argv, cwd=REPOSITORY, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return done.returncode, " ".join(done.stdout.split())
