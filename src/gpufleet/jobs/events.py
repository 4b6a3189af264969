"""What faults, hangs and restarts do to a job. gpufleet-controller writes each event into its audit log."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from gpufleet.slurm.running import Job


@dataclass(frozen=True)
class RunKey:
    """One run of one job. The number alone is not enough: a requeue keeps it, and Slurm reuses it for other jobs."""

    id: str  # like 12, 12_3 in an array, or 12+1 in a heterogeneous job
    number: int  # $SLURM_JOB_ID
    uid: int
    user: str
    started_at: int

    @classmethod
    def of(cls, job: Job) -> RunKey:
        return cls(job.id, job.number, job.uid, job.user, job.started_at)


class JobEvent(Enum):
    """The values are the events of the audit log. Each is logged for the run that had the trouble."""

    HIT = "job-hit"  # a hard fault has touched its GPUs, NICs or host, whether or not it asked for restarts
    WOULD_RESTART = "would-restart"
    NOT_RESTARTED = "not-restarted"  # it asked for restarts, but one is refused or given up
    REQUEUED = "job-requeued"
    RESTARTED = "job-restarted"  # its next run has started
    HANG = "hang"
    HANG_ENDED = "hang-ended"
    STRAGGLER = "straggler"
    STRAGGLER_ENDED = "straggler-ended"


@dataclass(frozen=True)
class Hang:
    summary: str
    node: str  # the one that the others wait for, or empty if that is not known
    silent_since: float
