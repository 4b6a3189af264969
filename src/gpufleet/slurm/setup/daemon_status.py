"""Look at Slurm's daemons on this host: their release, their user, their errors and their jobs."""

from __future__ import annotations

import pwd
import re
from contextlib import suppress

from gpufleet.common.process import proc_files
from gpufleet.common.systemd import is_active
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.installation import attempt_slurm

_ERROR = re.compile(r"\b(?:error|fatal): .*")
# A healthy daemon logs these as errors too.
_HARMLESS = re.compile(r"mpi/pmix|MailProg|open pidfile|different slurm\.conf|state (?:save )?file")


def release_of(daemon: str) -> list[int]:
    """Like [24, 11], and empty until it is installed."""
    found = re.search(r"([0-9]+)\.([0-9]+)", attempt_slurm(daemon, "-V").stdout)
    return [int(part) for part in found.groups()] if found else []


def uid_of(user: str) -> int | None:
    with suppress(KeyError):
        return pwd.getpwnam(user).pw_uid
    return None


def errors_in(log: str) -> str:
    lines = dict.fromkeys(line for line in _ERROR.findall(log) if not _HARMLESS.search(line))
    return "\n".join(list(lines)[-8:])


def queued_jobs() -> list[str] | None:
    """Each job's line from squeue, or None if slurmctld does not answer."""
    if not is_active("slurmctld"):
        return None
    try:
        return run_slurm("squeue", "--all", "--noheader", "--format=%i|%P|%N|%l|%n", timeout_s=60).splitlines()
    except SlurmError:
        return None


def runs_jobs() -> bool:
    """It asks the kernel, so the answer is right even when this node cannot reach slurmctld."""
    return any(command_line.startswith(b"slurmstepd: [") for _, command_line in proc_files("cmdline"))
