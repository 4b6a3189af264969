"""What gpufleet-controller saves about faults that can touch jobs, and about restarts."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from gpufleet.jobs.events import RunKey


class Reach(Enum):
    HOST = "host"  # also a NIC, which all jobs on the node share
    NAMED_GPUS = "named-gpus"
    UNKNOWN_GPU = "unknown-gpu"


@dataclass(frozen=True)
class NodeFault:
    node: str
    name: str  # the same in every report of this fault
    summary: str
    at: float  # when the kernel logged it, or else when it was first reported
    earliest: float  # it may have begun this early
    reach: Reach = Reach.HOST
    gpus: tuple[int, ...] = ()  # by Slurm's numbers
    breaks_jobs: bool = True  # otherwise a job may well go on, and is restarted only if it fails


class Keeping(Enum):
    """The state of the reservation that keeps a job's good nodes for it."""

    WANTED = "wanted"
    RESERVED = "reserved"
    OVER = "over"


@dataclass
class Restart:
    """A restart in progress. It is saved before Slurm is asked, and dropped when nothing of it is left in Slurm."""

    at: float
    why: str
    node: str  # the one to blame, or empty
    hosts: list[str]  # of the run that had the trouble
    batch_host: str
    keeping: Keeping = Keeping.WANTED
    kept_nodes: list[str] = field(default_factory=list)
    tries: int = 0  # to requeue it
    requeued_at: float = 0  # when Slurm first showed it
    is_placed: bool = False  # it no longer waits for Slurm's two minutes
    is_told: bool = False  # its last event is logged


@dataclass
class JobRecord:
    """A job that had trouble. It is kept for as long as Slurm lists the job."""

    run: RunKey  # its newest run that had trouble
    requeues: int  # Slurm's count during that run
    is_hit: bool = False  # that is logged for this run
    decided_for: list[str] = field(default_factory=list)  # the faulty nodes, or "a hang", that this run has now
    restart: Restart | None = None
    restarted_at: list[float] = field(default_factory=list)
    excluded: dict[str, list[str]] = field(default_factory=dict)  # what gpufleet added to each component's --exclude

    @property
    def reservation(self) -> str:
        return f"gpufleet-restart-{self.run.number}"


@dataclass
class RestartState:
    faults: list[NodeFault] = field(default_factory=list)
    jobs: list[JobRecord] = field(default_factory=list)
    restarted_at: list[float] = field(default_factory=list)  # of all jobs, for the cluster's cap

    @property
    def in_progress(self) -> list[Restart]:
        return [record.restart for record in self.jobs if record.restart]
