"""Define what an acceptance test has found about a node, and the outcome that follows from it."""

from __future__ import annotations

from dataclasses import dataclass, field

from gpufleet.findings import Finding, Status, unknown, worst, worst_first

CHECK = "acceptance"
PASSED, FAILED, INCOMPLETE = "passed", "failed", "incomplete"
INSIDE, BETWEEN = "NCCL inside the node", "NCCL with partners"  # the summaries of their findings begin so
NO_PARTNER = Finding(CHECK, Status.WARN, "No node of its hardware was idle, so its network is not tested")

_MAX_OUTPUT_CHARACTERS = 16_000


@dataclass(frozen=True)
class Board:
    index: int
    address: str = ""
    name: str = ""
    serial: str = ""
    uuid: str = ""

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.address, self.serial and f"serial {self.serial}")))
        return f"GPU {self.index} ({details})" if details else f"GPU {self.index}"


@dataclass(frozen=True)
class Survey:
    tools: tuple[str, ...] = ()
    system: dict[str, str] = field(default_factory=dict)  # its vendor, model, serial number, BIOS and kernel
    driver: str = ""
    gpus: tuple[Board, ...] = ()


@dataclass(frozen=True)
class StepResult:
    name: str
    summary: str = ""  # what was tested, for a step without findings
    findings: tuple[Finding, ...] = ()
    figures: dict[str, dict[str, float]] = field(default_factory=dict)  # by GPU, or by the nodes of a run
    output: str = ""  # of the tool

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    @classmethod
    def incomplete(cls, name: str, why: str, *evidence: str) -> StepResult:
        return cls(name, findings=(unknown(CHECK, why, *evidence),))


@dataclass
class NodeResult:
    hardware: str
    expected_gpus: int
    survey: Survey = field(default_factory=Survey)
    steps: list[StepResult] = field(default_factory=list)

    @property
    def status(self) -> Status:
        return worst(step.status for step in self.steps) if self.steps else Status.UNKNOWN

    @property
    def outcome(self) -> str:
        return {Status.FAIL: FAILED, Status.UNKNOWN: INCOMPLETE}.get(self.status, PASSED)

    @property
    def findings(self) -> list[Finding]:
        return worst_first(finding for step in self.steps for finding in step.findings)

    @property
    def may_continue(self) -> bool:
        return all(step.status in (Status.OK, Status.WARN) for step in self.steps)


def excerpt(output: str) -> str:
    """The beginning and the end. NCCL's log is left out, because it shows the site's variables."""
    text, half = "\n".join(line for line in output.splitlines() if "NCCL INFO" not in line), _MAX_OUTPUT_CHARACTERS // 2
    return text.strip() if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"
