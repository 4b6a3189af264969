"""What gpufleet's action plugins share: plain arguments, clean errors, and a call in one SSH command."""

from __future__ import annotations

import json
import shlex
import signal
from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from gpufleet.admin import bundle
from gpufleet.common.remote import ANSWER_MARK
from gpufleet.errors import UserError

from .run_cache import built_once

_PYTHON_FAULTS = {bundle.EXIT_OLD_PYTHON: "older than 3.9", 127: "missing"}  # by exit code


class HostUnreachableError(UserError):
    """The message is the connection's own."""


def plain(value: Any) -> Any:
    """Ansible's lazy, tagged values as ordinary lists, dicts and strings."""
    return json.loads(json.dumps(value, default=str))


class FleetAction(ActionBase):
    """A subclass implements `perform`, and honours `self._task.check_mode` if it changes anything."""

    _supports_check_mode = True

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        try:
            return self.perform(plain(self._task.args), self._variables)
        except HostUnreachableError as error:
            return {"unreachable": True, "msg": str(error)}
        except UserError as error:
            return {"failed": True, "msg": str(error)}

    def show(self, text: str) -> None:
        """A worker that Ctrl-C kills in here would keep the lock of Ansible's queue, and Ansible would never exit."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            Display().display(text)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def call_on_host(self, function: Callable[[Any], Any], request: Any) -> Any:
        """Run a module-level function of gpufleet on the host. Its argument and its result are JSON values.

        Both travel through pipes, never on a command line or to the disk.
        """
        module, name = function.__module__, function.__name__
        program = built_once(f"{module}.{name}", lambda: bundle.program(module, name)).read_bytes()
        command = f"{self._python()} -I -S -c {shlex.quote(bundle.BOOTSTRAP)} {len(program)}"
        try:
            reply = self._low_level_execute_command(command, in_data=program + json.dumps(request).encode())
        except AnsibleConnectionFailure as error:
            raise HostUnreachableError(_last_line(error.message)) from error
        except AnsibleError as error:  # such as a missing sudo password
            raise UserError(_last_line(error.message)) from error
        _, marked, rest = reply["stdout"].rpartition(ANSWER_MARK)
        if not marked and (fault := _PYTHON_FAULTS.get(reply["rc"])):
            raise UserError(
                f"{self._python()} is {fault}. Install Python 3.9 or newer, and name it in ansible_python_interpreter. "
                "That is enough for update-modulefile.yml and health-check.yml. For the rest, see docs/deploy.md."
            )
        if not marked:
            Display().vvv(reply["stderr"])
            cause = _last_line(reply["stderr"]) or _last_line(reply["stdout"]) or f"exit code {reply['rc']}"
            raise UserError(f"Python gave no answer: {cause}")
        answer = json.loads(rest.splitlines()[0])
        if "error" in answer:
            raise UserError(answer["error"])
        return answer["result"]

    def change_host(self, function: Callable[[Any], Any], arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a function that honours its request's "check" and lists its "changes", which --diff then shows."""
        answer = self.call_on_host(function, {**arguments, "check": self._task.check_mode})
        changes = answer.get("changes", [])
        diff = {"diff": {"prepared": "\n".join(changes)}} if changes and self._task.diff else {}
        return {**answer, **diff, "changed": bool(changes)}

    def _python(self) -> str:
        """Ansible's own search for an interpreter would cost a round trip."""
        configured = str(self._templar.template(self._variables.get("ansible_python_interpreter", "auto")))
        return "python3" if configured.startswith("auto") else configured


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].removeprefix("Failed to connect to the host via ssh: ").strip()
