"""What the controller must remember about a node over a restart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from gpufleet.findings import Finding
from gpufleet.protocol.reports import Clearance, checked_finding, text
from gpufleet.slurm.nodes import Node


class Change(Enum):
    DRAIN = "drain"
    REWORD = "reword"  # our drain stays, with a new reason
    RESUME = "resume"
    LEND = "lend"  # resumed for a retest, but still ours
    TAKE_BACK = "take-back"
    RESTORE = "restore"  # anybody's drain, which Slurm has dropped

    @property
    def drains(self) -> bool:
        return self not in (Change.RESUME, Change.LEND)


class Waiting(Enum):
    """Why a faulty node is not drained."""

    OBSERVE_ONLY = "observe-only"
    CAP = "cap"


@dataclass(frozen=True)
class Step:
    """One change to one node in Slurm. Our own drains have a cause, which the reason puts into words."""

    change: Change
    node: str
    at: float
    cause: Finding | None = None
    reason: str = ""
    hold: str = ""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "change": self.change.value, "cause": self.cause and self.cause.to_json()}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Step:
        return cls(
            change=Change(entry["change"]),
            node=text(entry["node"]),
            at=float(entry["at"]),
            cause=checked_finding(entry["cause"]) if entry["cause"] else None,
            reason=text(entry["reason"]),
            hold=text(entry["hold"]),
        )


@dataclass(frozen=True)
class Drain:
    cause: Finding
    reason: str  # to the letter as Slurm has it: any other reason is somebody else's drain
    log_position: str = ""  # how far the node's kernel log went when it was last seen drained

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "cause": self.cause.to_json()}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Drain:
        return cls(checked_finding(entry["cause"]), text(entry["reason"]), text(entry["log_position"]))


@dataclass(frozen=True)
class Lease:
    borrower: str
    until: float

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Lease:
        return cls(text(entry["borrower"]), float(entry["until"]))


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
        flags = frozenset({"DRAIN", "POWERING_UP" if self.is_waking else "POWERED_DOWN"})
        return node.has_lost_drain_of(Node(node.name, flags=flags, reason=self.reason))

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> SleepingDrain:
        return cls(text(entry["reason"]), bool(entry["is_waking"]))


@dataclass
class NodeRecord:
    drain: Drain | None = None  # ours
    intent: Step | None = None  # saved before Slurm is asked, and kept until Slurm shows the outcome
    hold: str = ""  # why passing the checks is not enough
    drained_at: list[float] = field(default_factory=list)
    benchmark: Finding | None = None  # the verdict that it has yet to disprove
    lease: Lease | None = None
    waiting: Waiting | None = None
    clearance: Clearance | None = None  # until the node has applied it
    sleeping_drain: SleepingDrain | None = None
    benchmark_skipped_at: float = 0  # an admin has dropped the verdicts from before then

    def to_json(self) -> dict[str, Any]:
        return {
            "drain": self.drain and self.drain.to_json(),
            "intent": self.intent and self.intent.to_json(),
            "hold": self.hold,
            "drained_at": list(self.drained_at),
            "benchmark": self.benchmark and self.benchmark.to_json(),
            "lease": self.lease and self.lease.to_json(),
            "waiting": self.waiting and self.waiting.value,
            "clearance": self.clearance and self.clearance.to_json(),
            "sleeping_drain": self.sleeping_drain and self.sleeping_drain.to_json(),
            "benchmark_skipped_at": self.benchmark_skipped_at,
        }

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> NodeRecord:
        def optional(key: str, build: Any) -> Any:
            return None if entry[key] is None else build(entry[key])

        return cls(
            drain=optional("drain", Drain.from_json),
            intent=optional("intent", Step.from_json),
            hold=text(entry["hold"]),
            drained_at=[float(time) for time in entry["drained_at"]],
            benchmark=optional("benchmark", checked_finding),
            lease=optional("lease", Lease.from_json),
            waiting=optional("waiting", Waiting),
            clearance=optional("clearance", Clearance.from_json),
            # Older files lack these two.
            sleeping_drain=optional("sleeping_drain", SleepingDrain.from_json) if "sleeping_drain" in entry else None,
            benchmark_skipped_at=float(entry.get("benchmark_skipped_at", 0)),
        )


@dataclass(frozen=True)
class AuditEvent:
    """An entry of the audit log."""

    number: int
    at: float
    event: str
    node: str  # empty for the whole cluster
    detail: str

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> AuditEvent:
        return cls(int(entry["number"]), float(entry["at"]), *(text(entry[key]) for key in ("event", "node", "detail")))
