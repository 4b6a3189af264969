"""Keep one SSH command open to each host, in which gpufleet/common/session.py runs the steps.

Ansible has a new worker for each task, so a session is a folder with two named pipes. A worker takes it by renaming it,
and gives it back only after a whole answer. So nobody reads the answer to another's call.
"""

from __future__ import annotations

import atexit
import hashlib
import json
import os
import select
import shlex
import shutil
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from gpufleet.admin import bundle
from gpufleet.common import session

from .run_cache import built_once, run_file

_STARTED = "gpufleet-started"
_PROMPT_WATCH_S = 0.02
_MOST_SESSIONS = 500  # each is a process on the admin's machine; further hosts get an SSH command for each step


def install() -> None:
    """Call it in ansible-playbook's own process."""
    run_file("sessions").mkdir(exist_ok=True)
    atexit.register(_end_all)


def allow(action: Any, command: str) -> None:
    """After a call has worked in Ansible's own way. So it is Ansible that explains a login or a sudo that fails."""
    if place := _place_for(action, command):
        with suppress(OSError):  # it exists; or this is the lock's keeper, which outlives the run and gets no session
            if len(list(place.parent.iterdir())) < _MOST_SESSIONS:
                place.mkdir()


def call(action: Any, command: str, name: str, request: Any) -> dict[str, Any] | None:
    """None means that there is no session, and that nothing has run."""
    place = _place_for(action, command)
    if not place or not place.exists() or (place / "refused").exists():
        return None
    module, _, function = name.rpartition(".")
    for begin in (_Session.resume, _Session.start):
        with _Session(place, action, command) as opened:
            try:
                begin(opened)
                host = opened.greeting()
            except OSError:
                continue
            Display().vvv(f"SESSION: {name}", host=opened.address)
            return opened.call(_code_for(host, module), json.dumps([module, function, request]))
    (place / "refused").touch()
    return None


def _code_for(host: dict[str, Any], module: str) -> bytes:
    """Most hosts lack the same code, so it is packed once."""

    def pack() -> bytes:
        needs = built_once(f"needs-{module}", lambda: json.dumps(bundle.needs_of(module)).encode())
        return bundle.code_for_session(host, json.loads(needs.read_bytes()))

    return built_once(_digest(host, module), pack).read_bytes()


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _place_for(action: Any, command: str) -> Path | None:
    """One folder for all calls that log in and start Python in the same way."""
    ssh, become = action._connection, action._connection.become
    if not ssh.matches_name(["ssh"]) or ssh.get_option("password") or ssh.get_option("pkcs11_provider"):
        return None
    if become and not become.matches_name(["sudo"]):
        return None
    sudo = become and [become.get_option(f"become_{option}") for option in ("exe", "flags", "user")]
    return run_file("sessions") / _digest(_login(action), sudo, command)


def _login(action: Any) -> list[bytes]:
    ssh = action._connection
    ssh.host = ssh.get_option("host") or action._play_context.remote_addr
    argv: list[bytes] = ssh._build_command(ssh.get_option("ssh_executable"), "ssh", ssh.host)
    return argv


class _Session(ExitStack):
    """Before `call`, an OSError means that the session is gone, or could not start."""

    def __init__(self, place: Path, action: Any, command: str) -> None:
        super().__init__()
        self._idle, self._folder = place / "idle", place / uuid.uuid4().hex
        self._action, self._command = action, command
        self._unread = bytearray()
        self.address = action._connection.host
        self._timeout_s = action._connection.get_option("timeout") + 2  # as long as Ansible waits for sudo
        self.callback(_end, self._folder)  # finds nothing if the session was given back

    def resume(self) -> None:
        self._idle.rename(self._folder)
        self._answers = self._open("answers", os.O_RDONLY)
        self._calls = self._open("calls", os.O_WRONLY)

    def start(self) -> None:
        program = built_once("session", lambda: bundle.program(session.__name__, "serve")).read_bytes()
        self._folder.mkdir()
        for name in ("calls", "answers"):
            os.mkfifo(self._folder / name, 0o600)
        self._answers = self._open("answers", os.O_RDONLY)
        argv = [*_login(self._action), self._as_user(f"echo {_STARTED}; {self._command} {len(program)}").encode()]
        with (
            (self._folder / "calls").open("r+b", buffering=0) as calls,  # as a writer too, ssh never sees their end
            (self._folder / "answers").open("wb") as answers,
            (self._folder / "errors").open("wb") as errors,
        ):
            ssh = subprocess.Popen(argv, stdin=calls, stdout=answers, stderr=errors)  # Ctrl-C ends it with this worker
        try:
            self._calls = self._open("calls", os.O_WRONLY)
            self._await_start()
            self._send(program + b"null\n")
        except BaseException:
            ssh.terminate()  # the host would wait for the program for ever
            raise

    def greeting(self) -> Any:
        self._send(session.ASK)
        return json.loads(self._line_after(session.MARK, self._timeout_s))

    def call(self, code: bytes, call: str) -> dict[str, Any]:
        """It is never repeated, since the step may have run."""
        try:
            self._send(b"%d\n%b%b\n" % (len(code), code, call.encode()))
            reply = json.loads(self._line_after(session.MARK, None))
        except OSError as error:
            cause = self._errors().decode(errors="replace").strip()
            raise AnsibleConnectionFailure(cause or "The connection was lost in the middle of the task.") from error
        with suppress(OSError):  # another worker has left its own there
            self._folder.rename(self._idle)
        return {"rc": reply["rc"], "stdout": reply["output"], "stderr": reply["output"]}

    def _as_user(self, command: str) -> str:
        """As ActionBase._low_level_execute_command wraps it."""
        ssh, users = self._action._connection, {self._action._get_remote_user()}
        if ssh.become:
            users.add(ssh.become.get_option("become_user"))
            if constants.BECOME_ALLOW_SAME_USER or len(users) > 1 or not any(users):
                command = ssh.become.build_become_command(command, ssh._shell)
        return f"{self._action._play_context.executable} -c {shlex.quote(command)}"

    def _await_start(self) -> None:
        """Nothing is sent before, or sudo would take it for a password."""
        become = self._action._connection.become
        deadline = time.monotonic() + 2 * self._timeout_s  # for the login, and for sudo
        while become and become.expect_prompt() and time.monotonic() < deadline:
            if become.prompt.encode() in self._errors():
                (self._folder / "errors").write_bytes(b"")
                self._send(f"{become.get_option('become_pass')}\n".encode(errors="surrogateescape"))
                break
            with suppress(TimeoutError):
                self._line_after(_STARTED, _PROMPT_WATCH_S)
                return
        self._line_after(_STARTED, deadline - time.monotonic())

    def _open(self, name: str, access: int) -> int:
        """Without waiting for the other end. For writing, that fails if ssh has gone."""
        descriptor = os.open(self._folder / name, access | os.O_NONBLOCK)
        self.callback(os.close, descriptor)
        os.set_blocking(descriptor, True)
        return descriptor

    def _send(self, data: bytes) -> None:
        with os.fdopen(self._calls, "wb", closefd=False) as pipe:
            pipe.write(data)

    def _line_after(self, mark: str, timeout_s: float | None) -> bytearray:
        """Skips whatever a login script prints."""
        answers = select.poll()
        answers.register(self._answers, select.POLLIN)
        while (start := self._unread.find(mark.encode())) < 0 or (end := self._unread.find(b"\n", start)) < 0:
            if not answers.poll(timeout_s and max(timeout_s, 0) * 1000):
                raise TimeoutError
            if not (more := os.read(self._answers, 1 << 20)):
                raise ConnectionResetError
            self._unread += more
        line, self._unread = self._unread[start + len(mark) : end], self._unread[end:]
        return line

    def _errors(self) -> bytes:
        return (self._folder / "errors").read_bytes().replace(b"\0", b"")


def _end(folder: Path) -> None:
    with suppress(OSError), os.fdopen(os.open(folder / "calls", os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
        pipe.write(b"\n")
    shutil.rmtree(folder, ignore_errors=True)  # on thousands of hosts, most sessions time out between two steps


def _end_all() -> None:
    for folder in run_file("sessions").glob("*/*"):
        _end(folder)
