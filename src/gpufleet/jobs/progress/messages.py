"""What an agent and gpufleet-controller tell each other about a running job. Times are spans, so clocks may differ."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from gpufleet.health.devices import Gpu

_FAULTY_SLOWDOWNS = {"hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown"}


class Activity(Enum):
    """In the order of interest."""

    STOPPED = "stopped"  # by a signal or a debugger
    BLOCKED = "blocked"  # in uninterruptible sleep
    COMPUTING = "computing"
    ASLEEP = "asleep"


@dataclass(frozen=True)
class Process:
    pid: int
    activity: Activity
    rank: int | None = None


@dataclass(frozen=True)
class LateRank:
    """One that NCCL's other ranks wait for."""

    rank: int  # in the largest communicator that waits for it
    pid: int
    address: str
    is_missing: bool = False  # it does not answer NCCL at all


@dataclass(frozen=True)
class ProgressReport:
    """One node's view of one job. What is about a change covers the time since its last report."""

    node: str
    job: int
    watched_s: float
    silent_s: float  # equal to `watched_s` if the job has not written since the agent found it
    has_output: bool  # it has a file or a heartbeat here, so silence means something
    moves_data: bool = False
    processes: tuple[Process, ...] = ()
    nccl_moves: bool = False
    late_ranks: tuple[LateRank, ...] = ()  # on this node

    @property
    def has_written(self) -> bool:
        return self.silent_s < self.watched_s


@dataclass(frozen=True)
class Instruction:
    """The answer to a ProgressReport."""

    report_in_s: float
    look_every_s: float = 60
    wants_evidence: bool = False  # the next report is to have every rank, and NCCL's view
    awaits_output: bool = False  # new output is to be reported at once


@dataclass(frozen=True)
class GpuReading:
    """A GPU that a job uses, at one health check."""

    index: int
    model: str
    pids: tuple[int, ...]
    utilization: int | None
    memory_utilization: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    clock_mhz: int | None = None
    slowdowns: tuple[str, ...] = ()  # without the power cap, which healthy GPUs reach all the time

    @classmethod
    def of(cls, gpu: Gpu, jobs_pids: set[int]) -> GpuReading:
        pids = tuple(pid for pid in gpu.pids if pid in jobs_pids)
        figures = (gpu.utilization, gpu.memory_utilization, gpu.power_w, gpu.power_limit_w, gpu.sm_clock_mhz)
        return cls(gpu.index, gpu.name, pids, *figures, tuple(sorted(gpu.slowdowns & _FAULTY_SLOWDOWNS)))
