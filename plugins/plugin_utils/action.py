"""The base class of gpufleet's actions. It validates arguments, reports errors, and calls a function on a host."""

from __future__ import annotations

import json
import shlex
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from gpufleet.admin import bundle
from gpufleet.common.remote import ANSWER_MARK
from gpufleet.errors import UserError

from . import sessions
from .run_cache import built_once
from .specs import validated_arguments
from .variables import PlayHostVars, plain

_PYTHON_FAULTS = {bundle.EXIT_OLD_PYTHON: "older than 3.9", 127: "missing"}  # by exit code


class HostUnreachableError(UserError):
    """The message comes from the connection plugin."""


class FleetAction(ActionBase):
    """A subclass implements `perform`, and honours `self._task.check_mode` if it changes anything.

    The file of the same name in plugins/modules/ declares its arguments.
    """

    _supports_check_mode = True

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any] | None:
        """Return the task's result, or None if it changed nothing and has no data."""
        raise NotImplementedError

    def run(self, tmp: str | None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables = {**task_vars, "hostvars": PlayHostVars(task_vars["hostvars"], self._task)}
        try:
            arguments = validated_arguments(self._task.action, plain(self._task.args))
            return self.perform(arguments, self._variables) or {"changed": False}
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

    def call_on_host(self, function: Callable[[Any], Any] | str, request: Any, *, alone: bool = False) -> Any:
        """Run a module-level function of gpufleet on the host. Give it, or its dotted name.

        Its argument and its result are JSON values. Both travel through pipes, never on a command line or to the disk.
        With `alone`, it gets an SSH command of its own, which Ctrl-C closes.
        """
        name = function if isinstance(function, str) else f"{function.__module__}.{function.__name__}"
        python = self._python()
        command = f"{self._compute_environment_string()} {python} -I -S -c {shlex.quote(bundle.BOOTSTRAP)}".lstrip()
        try:
            reply = (self._call_alone if alone else self._call_in_session)(command, name, request)
        except AnsibleConnectionFailure as error:
            raise HostUnreachableError(_last_line(error.message)) from error
        except AnsibleError as error:  # such as a missing sudo password
            raise UserError(_last_line(error.message)) from error
        return _result_in(reply, python)

    def change_host(self, function: Callable[[Any], Any] | str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a function that honours its request's "check", and lists its "changes".

        --diff shows the answer's "diff", or else those changes.
        """
        answer = self.call_on_host(function, {**arguments, "check": self._task.check_mode})
        changes = answer.get("changes", [])
        diff = answer.pop("diff", None) or (changes and {"prepared": "\n".join(changes)})
        return {"changed": bool(changes), **answer, **({"diff": diff} if diff and self._task.diff else {})}

    def registered(self, name: str, hosts: Iterable[str]) -> dict[str, Any]:
        """What each host has registered under that name. It is empty for a host that did not run the task."""
        return {str(host): plain(self._variables["hostvars"][host].get(name, {})) for host in hosts}

    def _call_in_session(self, command: str, name: str, request: Any) -> dict[str, Any]:
        """A host's first call has no session yet."""
        if reply := sessions.call(self, command, name, request):
            return reply
        reply = self._call_alone(command, name, request)
        if ANSWER_MARK in reply["stdout"]:
            sessions.allow(self, command)
        return reply

    def _call_alone(self, command: str, name: str, request: Any) -> dict[str, Any]:
        """In an SSH command of its own."""
        program = built_once(name, lambda: bundle.program(*name.rsplit(".", 1))).read_bytes()
        sent = program + json.dumps(request).encode()
        _hear_ssh_out(self._connection)
        # `true` keeps the shell there, to report a Python that was killed. ssh would call that a lost connection.
        # Without `executable`, Ansible would start `sleep 0` for each host.
        reply: dict[str, Any] = self._low_level_execute_command(
            f"{command} {len(program)} && true", in_data=sent, executable=self._play_context.executable
        )
        return reply

    def _python(self) -> str:
        """Ansible's interpreter discovery would cost a round trip, so `auto` means python3."""
        templar = self._templar
        if delegate := self._task.delegate_to:
            templar = templar.copy_with_new_env(available_variables=self._variables["ansible_delegated_vars"][delegate])
        setting = constants.config.get_config_value("INTERPRETER_PYTHON", variables=templar.available_variables)
        python = str(templar.template(setting) or "auto")
        return "python3" if python.startswith("auto") else python


def _hear_ssh_out(connection: Any) -> None:
    """If ssh stops reading, Ansible gives it 1 ms to end. After that it says "Broken pipe", and drops ssh's cause."""
    if send := getattr(type(connection), "_send_initial_data", None):

        def send_what_is_taken(*arguments: Any) -> None:
            with suppress(AnsibleConnectionFailure):
                send(connection, *arguments)

        connection._send_initial_data = send_what_is_taken


def _result_in(reply: dict[str, Any], python: str) -> Any:
    _, marked, rest = f"\n{reply['stdout']}".rpartition(f"\n{ANSWER_MARK}")  # the answer's texts may have it too
    if not marked and (fault := _PYTHON_FAULTS.get(reply["rc"])):
        raise UserError(
            f"{python} is {fault}. Install Python 3.9 or newer, and name it in ansible_python_interpreter. "
            "That is enough for update-modulefile.yml and health-check.yml. For the rest, see docs/deploy.md."
        )
    if not marked:
        Display().vvv(reply["stderr"])
        cause = _last_line(reply["stderr"]) or _last_line(reply["stdout"]) or f"exit code {reply['rc']}"
        raise UserError(f"The task failed on the host: {cause}")
    answer = json.loads(rest.splitlines()[0])
    if "error" in answer:
        raise UserError(answer["error"])
    return answer["result"]


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].removeprefix("Failed to connect to the host via ssh: ").strip()
