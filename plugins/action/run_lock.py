"""Hold the lock `name` until ansible-playbook ends, or refuse the run. Delegate it to the controller."""

from __future__ import annotations

import getpass
import os
import signal
import socket
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.utils.display import Display

from gpufleet.admin.lock_holder import Holder, is_running

from ..plugin_utils.action import FleetAction, HostUnreachableError
from ..plugin_utils.run_cache import run_file


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> None:
        name, playbook_pid = arguments["name"], os.getppid()
        held = run_file(f"holds-{name}")
        if self._task.check_mode or held.exists():
            return
        request = {"name": name, "run": str(uuid.uuid4()), "who": _who(playbook_pid)}
        holder = Holder(request, self.call_on_host, self.show)
        try:
            holder.acquire()
        except HostUnreachableError as error:  # Slurm's plays refuse to go on, but monitoring must work without it
            self.show(f"This run has no lock against other runs, because the controller is unreachable: {error}")
            return
        held.touch()
        # Ansible has no step that follows a failed or killed run, so a process of our own watches for the end.
        if os.fork() == 0:
            try:
                _keep(holder, playbook_pid)
            finally:
                os._exit(0)


def _keep(holder: Holder, playbook_pid: int) -> None:
    os.setsid()
    Display().verbosity = 0  # after the run, nobody reads Ansible's queue of messages
    with tempfile.TemporaryDirectory() as folder:
        constants.DEFAULT_LOCAL_TMP = folder  # Ansible removes its own before the lock is released
        holder.keep(lambda: is_running(playbook_pid), lambda: os.kill(playbook_pid, signal.SIGINT))


def _who(pid: int) -> str:
    user = os.environ.get("SUDO_USER") or getpass.getuser()
    playbooks = " ".join(Path(playbook).name for playbook in context.CLIARGS["args"])
    return f"{playbooks} by {user} on {socket.gethostname()} (process {pid}), since {time.strftime('%F %H:%M %Z')}"
