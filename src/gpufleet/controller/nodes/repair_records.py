"""What gpufleet-controller saves about the repair of one node."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from gpufleet.findings import Finding


class RepairStep(Enum):
    """The values are the events of the audit log."""

    WAKE = "wake"
    COLLECT_EVIDENCE = "collect-evidence"
    RESET_GPU = "reset-gpu"
    REBOOT = "reboot"
    POWER_CYCLE = "power-cycle"
    TEST = "test"


# The steps that may cure a fault, the mildest first. They would harm a job, and they are capped.
CURES = (RepairStep.RESET_GPU, RepairStep.REBOOT, RepairStep.POWER_CYCLE)


class Outcome(Enum):
    """The values of the last three are what a test sends."""

    RUNNING = "running"
    PASSED = "passed"  # for any step but a test: it was carried out, which does not say that it helped
    FAILED = "failed"
    INCOMPLETE = "incomplete"  # it never began or gave no verdict, so it may be tried again


@dataclass(frozen=True)
class Attempt:
    step: RepairStep
    at: float
    boot_id: str  # the node's when the attempt began
    outcome: Outcome = Outcome.RUNNING
    has_begun: bool = False  # Slurm has shown the reboot, the power is back, or the test has borrowed the node
    ended_at: float = 0
    detail: str = ""

    @property
    def is_unfinished_cycle(self) -> bool:
        return self.step is RepairStep.POWER_CYCLE and not self.has_begun


@dataclass(frozen=True)
class Repair:
    """It lasts as long as one drain of ours."""

    attempts: tuple[Attempt, ...] = ()
    archives: tuple[str, ...] = ()  # the evidence for the vendor, as paths on the node
    has_passed: bool = False  # a load test, with no fault since
    would_do: str = ""  # while repairs are off
    unkillable: Finding | None = None  # counts until the node boots or is released
    others_reboot_at: float = 0  # when Slurm first showed a reboot that is not ours

    @property
    def running(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].outcome is Outcome.RUNNING else None

    @property
    def step(self) -> RepairStep | None:
        return self.running.step if self.running else None

    def outcomes_of(self, step: RepairStep) -> list[Outcome]:
        return [attempt.outcome for attempt in self.attempts if attempt.step is step]


def boot_id_in(log_position: str) -> str:
    """Slurm's BootTime cannot replace it: Slurm computes that anew at each registration, and drops it on a resume."""
    return log_position.rpartition(":")[0]
