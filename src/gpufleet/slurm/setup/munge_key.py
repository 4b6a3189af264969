"""Find how a host runs munge, and read, install and rotate its key."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.systemd import is_active
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.setup.conf_files import conf_in, files_in_use
from gpufleet.slurm.setup.daemon_status import queued_jobs, runs_jobs

USUAL_KEY_FILE = Path("/etc/munge/munge.key")

_SLURMS_SERVICES = ("slurmdbd", "slurmctld", "slurmd")
_PROGRAM = re.compile(r"/[^\s=;]+/munged(?=\s)")
_NAMED_KEY = re.compile(r"""--key-file[= ]+["']?(/[^\s"';]+)""")
_BUILT_IN_KEY = re.compile(r"--key-file.*\[(/.+)\]")
_USER = re.compile(r"^User=(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class MungeService:
    is_installed: bool
    key_file: Path
    user: str  # munged does not start if the key belongs to another user


def find_service() -> MungeService:
    """munge may come from the distribution's package, or the site may have built it."""
    service = installation.service_settings("munge")
    program, key = _PROGRAM.search(service), _NAMED_KEY.search(service)
    if program and not key:
        key = _BUILT_IN_KEY.search(attempt(program[0], "--help").stdout)
    key_file = Path(key[1]) if key else USUAL_KEY_FILE
    if named := _USER.search(service):
        user = named[1]
    else:  # root, or the user that an init script switches to
        user = key_file.owner() if key_file.exists() and is_active("munge") else "munge"
    return MungeService(bool(program) or installation.has_program("munged"), key_file, user)


def read_key(request: Mapping[str, Any]) -> str:
    return base64.b64encode(find_service().key_file.read_bytes()).decode()


def install_key(request: Mapping[str, Any]) -> dict[str, Any]:
    """`started` in the result means that munge was down or on another key, so slurmctld could not reach the host."""
    changes = Changes(request)
    key, daemon = base64.b64decode(request["key"]), find_service()
    path = daemon.key_file
    old = path.read_bytes() if path.exists() else None
    if path == USUAL_KEY_FILE:
        changes.folder(path.parent, 0o700, daemon.user)
    if old is not None and old != key:
        if runs_jobs() and _slurm_uses_munge():
            raise UserError("This host runs jobs under another munge key. Run again when they have ended.")
        changes.write(path.with_suffix(".key.previous"), old, 0o400)
    running = [service for service in _SLURMS_SERVICES if is_active(service)]
    # Stopping first means that an interrupted run never leaves munged on a key that the file no longer holds.
    if old != key:
        changes.run("systemctl", "stop", "munge")
    # A site may keep the key on a share, where this host cannot change its owner or mode.
    if old != key or (path == USUAL_KEY_FILE and not path.is_symlink()):
        changes.write(path, key, 0o400, daemon.user)
    must_start = old != key or not is_active("munge")
    if must_start:
        # A service with Requires=munge.service has stopped with it.
        changes.run("systemctl", "start", "munge", *(service for service in running if not is_active(service)))
    changes.enable("munge")
    return changes.result(started=must_start and _slurm_uses_munge())


def _slurm_uses_munge() -> bool:
    """With auth/slurm, only gpufleet's own services do."""
    settings = conf_in(files_in_use()).settings
    return any("munge" in settings.get(key, "munge").lower() for key in ("authtype", "credtype"))


def pause_scheduling(request: Mapping[str, Any]) -> dict[str, Any]:
    """Stop slurmctld if no job runs, so that none starts while the hosts have different keys."""
    if (path := find_service().key_file) != USUAL_KEY_FILE:
        raise UserError(
            f"munge reads its key from {path}, which other hosts may share. Change it there yourself, or copy it to "
            f"{USUAL_KEY_FILE} on every host and name that in munge.service with --key-file."
        )
    jobs = queued_jobs()
    if jobs is None:
        raise UserError("slurmctld does not answer, so jobs may be running. Start it with playbooks/slurm.yml.")
    if running := [job for job, _, nodes, *_ in (line.split("|") for line in jobs) if nodes]:
        raise UserError(
            f"A new munge key would cut off the running jobs ({len(running)}, such as {running[0]}). "
            "Reserve the cluster for maintenance, and run again when they have ended."
        )
    changes = Changes(request)
    changes.run("systemctl", "stop", "slurmctld")
    return changes.result()
