"""A throwaway host made of the lab's image, for tests that change packages or the firewall.

It has no systemd, and a network of its own with no route out. All that a test writes there is deleted with it.
"""

import json
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

from gpufleet.admin import bundle
from gpufleet.common.remote import ANSWER_MARK
from gpufleet.errors import UserError
from labctl.state import REPOSITORY

_START = """
set -e; cd "$1"
mount -t tmpfs layer layer; mkdir layer/upper layer/work
mount -t overlay -o lowerdir=image,upperdir=layer/upper,workdir=layer/work sandbox root
mount -t proc proc root/proc; mount -t tmpfs dev root/dev
for name in null zero random urandom; do touch root/dev/$name; mount --bind /dev/$name root/dev/$name; done
ln -s /proc/self/fd root/dev/fd
mkdir -p root/srv/lab/packages; mount --bind -o ro "$2" root/srv/lab/packages
ip link set lo up; echo ready; exec cat
"""
_PACK_SOURCES = ("tar", "-c", "--exclude=__pycache__", "-C", REPOSITORY / "src", "gpufleet")
_NAMESPACES = ("unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child")


class Sandbox:
    def __init__(self, folder, pid):
        self._folder = folder
        spaces = {"net": "net", "mount": "mnt", "uts": "uts", "ipc": "ipc", "pid": "pid_for_children"}
        self._enter = [
            *("nsenter", *(f"--{option}=/proc/{pid}/ns/{name}" for option, name in spaces.items())),
            *("chroot", f"{folder}/root", "/usr/bin/env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"),
        ]

    def start(self, script, **options):
        return subprocess.Popen([*self._enter, "bash", "-ec", script], **options)

    def attempt(self, script, stdin=b""):
        argv = [*self._enter, "bash", "-ec", script]
        return subprocess.run(argv, input=stdin, capture_output=True, timeout=300, check=False)

    def run(self, script, stdin=b""):
        done = self.attempt(script, stdin)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode().strip()

    def write(self, path, text, mode="644"):
        self.run(f"install -D -m {mode} <(cat) {path}", text.encode())

    def install(self, packages):
        self.run(f"apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install --yes {packages}")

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


def unpack(image_folder, folder):
    for name in ("image", "layer", "root"):
        (folder / name).mkdir()
    subprocess.run(["tar", "--extract", "--file", Path(image_folder, "image.tar"), "-C", folder / "image"], check=True)


@contextmanager
def started(image_folder, folder):
    argv = [*_NAMESPACES, "sh", "-c", _START, "sh", folder, Path(image_folder, "packages")]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first_process:
        assert first_process.stdout.readline() == "ready\n"
        yield Sandbox(folder, first_process.pid)
