"""Look at Slurm's daemons on this host: their release, their user, their errors and their jobs."""

from __future__ import annotations

import os
import pwd
import re
import time
from contextlib import suppress

from gpufleet.common.process import proc_files
from gpufleet.common.systemd import is_active
from gpufleet.slurm.command import SlurmError, number_in, run_slurm
from gpufleet.slurm.installation import attempt_slurm
from gpufleet.slurm.state_save import SAVED_WITHIN_S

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


def await_saved_jobs() -> bool:
    """Wait until no job has been submitted, started or ended since slurmctld last saved. False if they keep coming."""
    argv = ("squeue", "--all", "--states=all", "--noheader", "--format=%V %S %e")
    for may_wait in (True, False):
        try:
            times = map(number_in, run_slurm(*argv, env={"SLURM_TIME_FORMAT": "%s"}).split())
        except SlurmError:
            return False
        now = time.time()
        if (unsaved_s := max((at for at in times if at <= now), default=0) + SAVED_WITHIN_S - now) <= 0:
            return True
        if may_wait:
            time.sleep(unsaved_s)
    return False


def answering_controllers() -> list[str]:
    answer = attempt_slurm("scontrol", "ping", timeout_s=60).stdout
    return re.findall(r"^Slurmctld\(\w+\) at (\S+) is UP", answer, re.MULTILINE)


def job_starts() -> dict[str, float]:
    """When each job's oldest process on this node started. It asks the kernel, and needs no slurmctld."""
    starts: dict[str, float] = {}
    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    for process, command_line in proc_files("cmdline"):
        with suppress(OSError):
            if step := re.match(rb"slurmstepd: \[([0-9]+)\.", command_line):
                ticks = int((process / "stat").read_bytes().rpartition(b")")[2].split()[19])
                job, at = step[1].decode(), booted_at + ticks / os.sysconf("SC_CLK_TCK")
                starts[job] = min(at, starts.get(job, at))
    return starts


def runs_jobs() -> bool:
    """It asks the kernel, so the answer is right even when this node cannot reach slurmctld."""
    return any(command_line.startswith(b"slurmstepd: [") for _, command_line in proc_files("cmdline"))
