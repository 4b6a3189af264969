"""Restore an old slurmctld state safely: run no job a second time, reuse no job id, and keep the newer drains."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from gpufleet.common.changes import Changes
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.slurm import nodes
from gpufleet.slurm.accounting import mariadb
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.installation import path_of

_PAUSE = """
# A restore has paused the scheduler. If these lines stay, it was cut off: run playbooks/restore.yml again.
SchedulerType=sched/backfill
SchedulerParameters=sched_interval=-1,bf_interval=-1
"""
_STATE_LAG_S = 3600  # the queue in a backup is a little older than the backup's name
_JOBS_AT_ONCE = 200
_TIMEOUT_S = 120


@dataclass(frozen=True)
class StateBeforeRestore:
    """What Slurm knows just before the restore. After the loss of a controller, that may be nothing."""

    ended_jobs: list[int]
    next_job: int
    drains: dict[str, str]

    @classmethod
    def read(cls, cluster: str, database: str | None, since: float) -> StateBeforeRestore:
        ends = _job_ends(cluster, database, since - _STATE_LAG_S)
        next_job, drains = max(ends, default=0) + 1, {}
        with suppress(SlurmError):
            drains = {name: node.reason for name, node in nodes.read_nodes().items() if node.is_drained and node.reason}
            if counter := re.search(r"NEXT_JOB_ID\s*= ([0-9]+)", run_slurm("scontrol", "show", "config")):
                next_job = max(next_job, int(counter[1]))
        return cls(sorted(job for job, end in ends.items() if end), next_job, drains)

    def joined_with(self, earlier: StateBeforeRestore) -> StateBeforeRestore:
        ended_jobs, next_job = sorted({*self.ended_jobs, *earlier.ended_jobs}), max(self.next_job, earlier.next_job)
        return StateBeforeRestore(ended_jobs, next_job, {**self.drains, **earlier.drains})


def refuse_to_lose_jobs() -> None:
    advice = "Leave out restore_state, or add -e restore_discard_jobs=true."
    try:
        jobs = run_slurm("squeue", "--all", "--noheader", "--format=%i").split()
    except SlurmError as error:
        raise UserError(f"Jobs may be running that the old state would kill ({error}). {advice}") from error
    if jobs:
        raise UserError(f"The old state would kill or forget the jobs in the queue ({len(jobs)}). {advice}")


def _job_ends(cluster: str, database: str | None, since: float) -> dict[int, int]:
    """0 for a job that has not ended. One that was requeued has a row for each run."""
    table = f"{cluster}_job_table"
    if not database or table not in mariadb.tables(database):
        return {}
    rows = mariadb.query(
        f"SELECT id_job, MIN(time_end) FROM `{database}`.`{table}` "
        f"WHERE time_end = 0 OR time_end > {since:.0f} GROUP BY id_job"
    )
    return {int(job): int(end) for job, end in map(str.split, rows)}


def pause_scheduling(present: StateBeforeRestore) -> None:
    """In slurm.conf itself, so that no job starts even if the controller reboots halfway. A key's last value counts.

    slurmctld keeps the raised job number: with a reused one, a new job would write into an old job's slurm-N.out.
    """
    _end_slurm_conf_with(f"{_PAUSE}FirstJobId={present.next_job}\n")


def resume_scheduling() -> None:
    _end_slurm_conf_with("")


def _end_slurm_conf_with(lines: str) -> None:
    path = path_of("slurm.conf").resolve()  # the lines go away again, so a link stays
    Changes({"check": False}).write(path, path.read_bytes().partition(_PAUSE.encode())[0] + lines.encode())


def reconcile(present: StateBeforeRestore, still_running: Collection[int] = ()) -> list[str]:
    """slurmctld must run on the old state, with scheduling paused. Returns what to tell the admin.

    The jobs that are known to be `still_running` are not held, because that would hide them from sacct for good.
    """
    return [*_keep_drains(present.drains), *_advice(_hold_all(still_running), set(present.ended_jobs))]


def _keep_drains(drains: dict[str, str]) -> list[str]:
    lost = [name for name, node in nodes.read_nodes().items() if name in drains and not node.is_out_for(drains[name])]
    for name in lost:
        nodes.drain(name, drains[name])
    return [f"Kept the newer drains of {fold(lost)}."] if lost else []


def _hold_all(but: Collection[int]) -> list[int]:
    """Running jobs too: one that is still there goes on, but Slurm requeues one that its node no longer has."""
    jobs = list(_not_held(but))
    for first in range(0, len(jobs), _JOBS_AT_ONCE):
        with suppress(SlurmError):  # a job may have ended meanwhile, so the queue decides
            run_slurm("scontrol", "hold", _listed(jobs[first : first + _JOBS_AT_ONCE]), timeout_s=_TIMEOUT_S)
    left = _not_held(but)
    if free := [job for job, state in left.items() if state != "COMPLETING"]:
        raise UserError(
            f"Slurm did not hold the jobs {_listed(free)}, which might run a second time, so nothing was restored. "
            "See: journalctl -u slurmctld"
        )
    return [job for job in jobs if job not in left]


def _not_held(but: Collection[int]) -> dict[int, str]:
    rows = run_slurm("squeue", "--all", "--noheader", "--format=%A %Q %T", timeout_s=_TIMEOUT_S).splitlines()
    return {int(job): state for job, priority, state in map(str.split, rows) if priority != "0" and int(job) not in but}


def _advice(held: list[int], ended_jobs: set[int]) -> list[str]:
    lines = []
    if ended := [job for job in held if job in ended_jobs]:
        lines.append(f"Held the jobs that have ended since the backup. To remove them: scancel {_listed(ended)}")
    if others := [job for job in held if job not in ended_jobs]:
        lines.append(
            "Held the jobs that may have run since the backup. One that still runs goes on. "
            f"Ask their owners, then: scontrol release {_listed(others)}"
        )
    return lines


def _listed(jobs: list[int]) -> str:
    return ",".join(map(str, sorted(jobs)))
