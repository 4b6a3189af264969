"""Define the verdicts on nodes and links, their evidence, and the report that holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from gpufleet.bench.compare import Comparison, Hosts, Result
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import ToolRun
from gpufleet.common.hostlist import fold
from gpufleet.findings import Action, Finding, Status, worst

CHECK = "benchmark"
REPAIR_NETWORK = "check its NICs, cables and GPUs, then run the benchmark again"
MOST_EVIDENCE = 4  # lines


class Verdict(Enum):
    """Listed from weakest to strongest. If a node's tests give different verdicts, it gets the strongest."""

    UNTESTED = "untested"
    OK = "ok"
    SUSPECT = "suspect"
    BAD = "bad"

    @property
    def strength(self) -> int:
        return _STRENGTHS[self]

    @property
    def status(self) -> Status:
        return (Status.UNKNOWN, Status.OK, Status.WARN, Status.FAIL)[self.strength]


_STRENGTHS = {verdict: index for index, verdict in enumerate(Verdict)}


@dataclass(frozen=True)
class NodeVerdict:
    verdict: Verdict
    summary: str = ""
    evidence: tuple[str, ...] = ()
    next_step: str = ""
    rails: tuple[str, ...] = ()  # the NICs at fault, when the node's other NICs pass
    is_like_its_peers: bool = False  # it passed, and is suspect only because it lacks GPUDirect, as all its peers do

    @property
    def finding(self) -> Finding | None:
        """The finding for gpufleet-controller. Only a bad node's finding has the status `fail`."""
        if self.verdict is Verdict.OK:
            return None
        action = Action.REPAIR if self.verdict is Verdict.BAD else Action.NONE
        return Finding(CHECK, self.verdict.status, self.summary, action, self.evidence)


PASSED = NodeVerdict(Verdict.OK)


@dataclass(frozen=True)
class Link:
    """Two nodes that are fine with others, but not with each other."""

    hosts: Hosts
    broken: bool  # a crash, a hang or wrong values; otherwise it is slow
    summary: str
    evidence: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        return "bad" if self.broken else "slow"

    @property
    def status(self) -> Status:
        return Status.FAIL if self.broken else Status.WARN


@dataclass
class Conclusion:
    nodes: dict[str, NodeVerdict] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    groups: list[list[str]] = field(default_factory=list)  # fast inside, slow across
    findings: list[Finding] = field(default_factory=list)  # about the groups, the set-up and the input


@dataclass
class BenchmarkReport(Conclusion):
    runs: list[ToolRun] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    campaign: Manifest | None = None

    @property
    def status(self) -> Status:
        return worst(
            {
                Status.OK if self.runs else Status.UNKNOWN,
                *(run.outcome.status for run in self.runs),
                *(node.verdict.status for node in self.nodes.values()),
                *(link.status for link in self.links),
                *(finding.status for finding in self.findings),
            }
        )

    @property
    def simulated(self) -> bool:
        return bool(self.campaign and self.campaign.simulated)

    @property
    def passed(self) -> list[str]:
        """The nodes that are ok, or that only lack GPUDirect as all their peers do."""
        return [host for host, node in self.nodes.items() if node.verdict is Verdict.OK or node.is_like_its_peers]

    def hosts(self, verdict: Verdict) -> list[str]:
        return [host for host, node in self.nodes.items() if node.verdict is verdict]


def evidence_of(results: Sequence[Result]) -> tuple[str, ...]:
    lines = [
        f"{fold(result.hosts) or 'unnamed host'}: {result} ({result.main_run.file})"
        for result in results[:MOST_EVIDENCE]
    ]
    if len(results) > MOST_EVIDENCE:
        lines.append(f"and {len(results) - MOST_EVIDENCE} more")
    errors = [error for result in results for error in result.main_run.evidence]
    return (*lines, *errors[:1])
