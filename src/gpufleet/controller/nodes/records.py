"""What gpufleet-controller saves about each node, and the phase that follows from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from gpufleet.controller.nodes.phases import NodePhase
from gpufleet.controller.nodes.repair_records import Repair, RepairStep
from gpufleet.findings import Finding
from gpufleet.jobs.events import RunKey
from gpufleet.protocol.reports import Clearance
from gpufleet.slurm.nodes import Node

FAULT_EVENTS = ("drain", "reword", "drain-postponed", "would-drain")

_OPTIONAL = {"optional": True}


class Change(Enum):
    """The values are the events of the audit log."""

    DRAIN = "drain"
    REWORD = "reword"  # our drain stays, with a new reason
    RESUME = "resume"
    START_RETEST = "lend"
    END_RETEST = "take-back"
    RESTORE = "restore"  # anybody's drain, which Slurm has dropped

    @property
    def drains(self) -> bool:
        return self not in (Change.RESUME, Change.START_RETEST)


@dataclass(frozen=True)
class Step:
    """One change to one node in Slurm. Our own drains have a cause, which the reason describes."""

    change: Change
    node: str
    at: float
    cause: Finding | None = None
    reason: str = ""
    hold: str = ""


class WaitReason(Enum):
    OBSERVE_ONLY = "observe-only"
    CAP = "cap"


@dataclass(frozen=True)
class Waiting:
    why: WaitReason
    kind: str = "waiting"


@dataclass(frozen=True)
class Drain:
    cause: Finding
    reason: str  # exactly as Slurm has it: any other reason is somebody else's drain
    log_position: str = ""  # the end of the node's kernel log when it was last seen drained
    kind: str = "drain"


@dataclass(frozen=True)
class Retest:
    """The node is lent to a benchmark or to a load test. Without `drain`, an admin has named it for a load test."""

    drain: Drain | None  # comes back unless the node passes
    campaign: str
    until: float  # the campaign extends this for as long as it runs
    kind: str = "retest"
    is_load_test: bool = field(default=False, metadata=_OPTIONAL)
    admins_reason: str = field(default="", metadata=_OPTIONAL)  # comes back unless the node passes


@dataclass(frozen=True)
class SleepingDrain:
    """Anybody's drain of a node that is off or waking. Slurm may drop such a drain."""

    reason: str
    is_waking: bool

    @classmethod
    def of(cls, node: Node) -> SleepingDrain | None:
        is_at_risk = node.is_drained and node.reason and (node.is_powered_down or node.is_waking)
        return cls(node.reason, node.is_waking) if is_at_risk else None

    def is_lost_on(self, node: Node) -> bool:
        """Slurm clears the drain if a node fails to wake, and the reason if a powered-down node registers."""
        if node.is_drained:
            return not node.reason
        return self.is_waking and node.failed_to_wake


@dataclass(frozen=True)
class RecentChange:
    """Our last change of a node, from when Slurm shows it until slurmctld must have saved it."""

    at: float
    reason: str = ""  # of the drain that we have set
    resumed: Drain | None = None  # or the drain that we have ended
    is_lost: bool = False  # a crash has undone our drain, and the policy puts it back
    replaced: tuple[str, ...] = ()  # our earlier reasons, one of which Slurm's saved state may still have

    def is_shown_on(self, node: Node) -> bool:
        return is_resumed(node) if self.resumed else node.is_out_for(self.reason)

    def is_undone_on(self, node: Node) -> bool:
        """By a crash of slurmctld, or by a person."""
        if self.resumed:
            return node.is_out_for(self.resumed.reason)
        return is_resumed(node) or any(map(node.is_out_for, self.replaced))


@dataclass
class NodeRecord:
    """A hold and a failed benchmark are not part of `handling`: either can come during a drain or a retest."""

    handling: Waiting | Drain | Retest | None = None  # what gpufleet is doing with the node
    hold: str = ""  # why the node needs a release
    benchmark: Finding | None = None  # its `bad` verdict, until it passes the benchmark
    logged_phase: NodePhase = NodePhase.IN_SERVICE  # the last one in the audit log
    intent: Step | None = None  # saved before Slurm is asked, and kept until Slurm shows the result
    drained_at: list[float] = field(default_factory=list)
    clearance: Clearance | None = None  # until the node's agent has applied it
    sleeping_drain: SleepingDrain | None = None
    benchmark_skipped_at: float = 0  # an admin has dropped the verdicts from before this time
    repair: Repair = field(default=Repair(), metadata=_OPTIONAL)
    cures_at: list[float] = field(default_factory=list, metadata=_OPTIONAL)  # also those of earlier drains
    failed_test: Finding | None = field(default=None, metadata=_OPTIONAL)  # until a cure, a pass or a release
    new_since: float = field(default=0, metadata=_OPTIONAL)  # it is new hardware, and has not passed a load test
    recent_change: RecentChange | None = field(default=None, metadata=_OPTIONAL)
    # These three outlast the drain, because each must be undone or refused after an admin has stepped in.
    owns_reboot: bool = field(default=False, metadata=_OPTIONAL)  # the reboot that Slurm shows is ours
    owns_test: bool = field(default=False, metadata=_OPTIONAL)  # a test that we started may still have to be stopped
    last_tester: str = field(default="", metadata=_OPTIONAL)  # it may renew its loan, but not get a second one

    @property
    def waiting(self) -> WaitReason | None:
        return self.handling.why if isinstance(self.handling, Waiting) else None

    @property
    def retest(self) -> Retest | None:
        return self.handling if isinstance(self.handling, Retest) else None

    @property
    def drain(self) -> Drain | None:
        """Our drain, also while a retest interrupts it."""
        if isinstance(self.handling, Retest):
            return self.handling.drain
        return self.handling if isinstance(self.handling, Drain) else None

    @property
    def saved_faults(self) -> list[Finding]:
        """The faults that the node's own reports do not show."""
        return [fault for fault in (self.benchmark, self.failed_test, self.repair.unkillable) if fault]

    def copy(self) -> NodeRecord:
        """It shares nothing that can change."""
        return NodeRecord(**{**vars(self), "drained_at": list(self.drained_at), "cures_at": list(self.cures_at)})

    def watch_drain(self, reason: str, now: float) -> None:
        """Call it before `handling` gets the new reason."""
        last = self.recent_change or RecentChange(now)
        earlier = {last.reason, *last.replaced, *(drain.reason for drain in (self.drain, last.resumed) if drain)}
        self.recent_change = RecentChange(now, reason, replaced=tuple(sorted(earlier - {"", reason})))

    def end_handling(self) -> None:
        """The node is in service again, or it is somebody else's."""
        self.handling, self.hold, self.repair, self.failed_test, self.new_since = None, "", Repair(), None, 0


@dataclass(frozen=True)
class FaultOrigin:
    logged_at: float  # when the kernel logged the first of the node's faults, or 0
    gpu_serial: str  # empty unless they name exactly one GPU


@dataclass(frozen=True)
class AuditEvent:
    number: int
    at: float
    event: str
    node: str  # empty for the whole cluster
    detail: str
    phase: NodePhase | None  # the node's phase after the event
    job: RunKey | None = field(default=None, metadata={"optional": True})  # only its owner and root may see the event
    origin: FaultOrigin | None = field(default=None, metadata=_OPTIONAL)  # with each of FAULT_EVENTS


def phase_of(record: NodeRecord, node: Node | None) -> NodePhase:
    """`node` is None before Slurm has answered, or if Slurm does not list it. Then the logged phase replaces it."""
    was = record.logged_phase
    is_out = node.is_out_of_service if node else was is NodePhase.EXTERNAL
    is_testing = is_resumed(node) if node else was is NodePhase.TESTING
    is_busy = has_jobs(node) if node else was is NodePhase.DRAINING
    if record.retest and is_testing:
        return NodePhase.TESTING
    if record.drain and record.hold:
        return NodePhase.HELD
    if record.drain and record.repair.step not in (None, RepairStep.TEST):
        return NodePhase.REPAIRING
    if record.drain:
        return NodePhase.DRAINING if is_busy else NodePhase.DRAINED
    if is_out:
        return NodePhase.EXTERNAL
    return NodePhase.WAITING if record.waiting else NodePhase.IN_SERVICE


def has_jobs(node: Node) -> bool:
    return not {"ALLOCATED", "MIXED", "COMPLETING"}.isdisjoint({node.state, *node.flags})


def is_resumed(node: Node) -> bool:
    """A node that is down only for not responding counts too: Slurm puts it back into service by itself."""
    return not node.is_out_of_service or (not node.is_drained and node.reason == "Not responding")
