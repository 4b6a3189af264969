"""What a node says about its health, and what its reports add up to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpufleet.findings import Finding, Status, worst, worst_first


@dataclass(frozen=True)
class NodeReport:
    node: str
    findings: tuple[Finding, ...]
    checked_at: float  # when the checks last ran; news from the kernel log goes out between two runs
    sent_at: float
    log_position: str = ""
    cleared_at: float = 0  # the newest Clearance that the node has dealt with

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    @property
    def is_pass(self) -> bool:
        return self.status in (Status.OK, Status.WARN)

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "findings": [finding.to_json() for finding in self.findings]}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> NodeReport:
        return cls(
            node=text(entry["node"]),
            findings=tuple(map(checked_finding, entry["findings"])),
            checked_at=float(entry["checked_at"]),
            sent_at=float(entry["sent_at"]),
            log_position=text(entry["log_position"]),
            cleared_at=float(entry["cleared_at"]),
        )


@dataclass(frozen=True)
class NodeHealth:
    """A node's newest report, and for how many runs of the checks it has been the same."""

    report: NodeReport
    received_at: float
    passes: int
    failures: Mapping[str, int]  # by check

    @classmethod
    def following(cls, earlier: NodeHealth | None, report: NodeReport, now: float) -> NodeHealth:
        """A run counts once, however often it is reported."""
        step = int(earlier is None or report.checked_at != earlier.report.checked_at)
        passes, failures = (earlier.passes, earlier.failures) if earlier else (0, {})
        failing = {finding.check for finding in report.findings if finding.status is Status.FAIL}
        return cls(
            report,
            received_at=now,
            passes=passes + step if report.is_pass else 0,
            failures={check: failures.get(check, 0) + step for check in failing},
        )

    def faults(self, soft_repeats: int) -> list[Finding]:
        """The failures that are reason enough for a drain, the worst first."""
        return worst_first(
            finding
            for finding in self.report.findings
            if finding.status is Status.FAIL and (not finding.soft or self.failures[finding.check] >= soft_repeats)
        )


def checked_finding(entry: Mapping[str, Any]) -> Finding:
    """A value of the wrong type must fail here, and not later in the middle of a decision."""
    finding = Finding.from_json(entry)
    for words in (finding.check, finding.summary, *finding.evidence):
        text(words)
    return finding


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value


@dataclass(frozen=True)
class Clearance:
    """An admin has dealt with what the kernel logged up to the position."""

    at: float
    log_position: str

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Clearance:
        return cls(float(entry["at"]), text(entry["log_position"]))
