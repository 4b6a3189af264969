"""Define the job that a campaign asks for, and the run that is parsed from a tool's output."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from gpufleet.bench.tuning import Tuning
from gpufleet.findings import Status

NCCL = "nccl-tests"
FIO = "fio"
TRAINING = "training"
LAUNCHER = "launcher"  # the launcher failed, and the output does not show which tool it was to run


@dataclass(frozen=True)
class CampaignJob:
    """One run that a campaign asked for, and how it ended. The output alone does not show a hang."""

    file: str  # the raw output, relative to the results folder
    tool: str  # NCCL, FIO or TRAINING
    test: str  # "all_reduce", the name of the fio job, or the training's mode
    hosts: tuple[str, ...]
    ranks: int = 0  # GPUs over all the hosts
    round: int = 0  # of pair tests, from 1; 0 for every other job
    rail: str = ""  # the only NIC that the run may use
    filesystem: str = ""
    together: bool = False  # fio ran on all the nodes at once
    shared: bool = False  # other nodes' jobs use the file system too
    exit_code: int | None = None  # None: not known
    timed_out: bool = False
    note: str = ""  # shown with the result, like "direct I/O is not possible here"
    settings: Tuning = ()  # NCCL's variables, or fio's options


class RunOutcome(Enum):
    PASS = "pass"
    FAIL = "fail"  # an error, wrong values, or a hang that was cancelled
    INCOMPLETE = "incomplete"  # the output stops early, and nothing says why
    INVALID = "invalid"  # not the measurement that was meant
    SKIPPED = "skipped"  # a mode of training that the machine cannot offer

    @property
    def status(self) -> Status:
        if self in (RunOutcome.PASS, RunOutcome.SKIPPED):
            return Status.OK
        return Status.FAIL if self is RunOutcome.FAIL else Status.UNKNOWN


class Point(NamedTuple):
    """One row of an nccl-tests table."""

    size: int
    busbw_gb_s: float  # out of place, as printed
    bytes_s: float  # the same with the digits that the time column adds


class GpuDirect(Enum):
    USED = "used"
    NOT_CHOSEN = "not chosen"  # the node has it, but NCCL found the GPU too far from the NIC
    MISSING = "missing"


class Route(NamedTuple):
    """The network that one node used to reach the others, from NCCL's log."""

    host: str
    network: str  # NCCL's name for it: IB, Socket, or a plugin's
    on_sockets: bool = False
    gpudirect: GpuDirect | None = None  # None: the log does not say
    evidence: tuple[str, ...] = ()


class Mistake(NamedTuple):
    """Something wrong with how a test was launched."""

    cause: str
    advice: str
    may_be_node: bool = False  # a broken node gives the same message


class Transfer(NamedTuple):
    """One direction of a fio job."""

    bytes_s: float = 0
    iops: float = 0


NO_TRANSFER = Transfer()


class Training(NamedTuple):
    """One mode of the training benchmark. The errors are those on the held-out rows."""

    devices: str
    logical_cpus: bool  # logical CPU devices were used instead of GPUs
    start: str  # a digest of the data and the first weights
    compile_s: float
    training_s: float
    mae: float
    mse: float
    r2: float


@dataclass(frozen=True)
class ToolRun:
    """One collective's table, one fio job, or one mode of the training benchmark."""

    file: str
    tool: str
    test: str | None
    outcome: RunOutcome
    problem: str = ""  # why it did not pass
    mistake: Mistake | None = None
    evidence: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    hardware: str = ""  # only runs on the same hardware are compared
    version: str = ""
    variant: str = ""  # settings that change the figure, like the data type or the block size
    settings: Tuning = ()  # variables and options: from the campaign's job, or else from the log
    round: int = 0
    by_campaign: bool = False
    # nccl-tests
    ranks: int = 0
    rail: str = ""
    points: tuple[Point, ...] = ()
    avg_busbw_gb_s: float | None = None
    wrong_values: bool = False
    could_be: tuple[str, ...] = ()  # the collectives that fit its table
    is_split: bool = False  # several communicators ran side by side
    routes: tuple[Route, ...] = ()
    logged_settings: Tuning = ()  # in a campaign, what NCCL's log shows: a module or nccl.conf may set more
    # fio
    filesystem: str = ""
    path: str = ""  # where the log says that it ran
    together: bool = False
    shared: bool = False
    read: Transfer = NO_TRANSFER
    write: Transfer = NO_TRANSFER
    # training
    gpus_seen: int | None = None
    training: Training | None = None

    @property
    def peak_busbw_gb_s(self) -> float | None:
        return max((point.busbw_gb_s for point in self.points), default=None)

    @property
    def size(self) -> int:
        """The largest message."""
        return max(self.points).size if self.points else 0

    @property
    def bytes_s(self) -> float:
        """The figure that is judged: bus bandwidth at the largest message, or fio's reads plus writes."""
        if self.points:
            return max(self.points, key=attrgetter("size")).bytes_s
        return self.read.bytes_s + self.write.bytes_s
