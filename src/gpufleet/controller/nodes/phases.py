"""The phases of a node, and every way from one phase to another. A test compares docs/draining.md with these tables.

`records.phase_of` names a node's phase. `ControllerState.log` writes each change under an event of TRANSITIONS.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class NodePhase(Enum):
    IN_SERVICE = "in-service"
    WAITING = "waiting"
    DRAINING = "draining"
    DRAINED = "drained"
    REPAIRING = "repairing"
    HELD = "held"
    TESTING = "testing"
    EXTERNAL = "external"


MEANINGS = {
    NodePhase.IN_SERVICE: "It is neither drained nor down",
    NodePhase.WAITING: "It has a fault but stays in service, because the cap is reached or gpufleet only observes",
    NodePhase.DRAINING: "gpufleet has drained it, and jobs still run on it",
    NodePhase.DRAINED: "gpufleet has drained it, and no job is left. It is resumed when it passes again",
    NodePhase.REPAIRING: "gpufleet has drained it, and is carrying out a step of its repair",
    NodePhase.HELD: "gpufleet has drained it, and does not resume it until an admin runs `gpufleet release`",
    NodePhase.TESTING: "gpufleet has resumed it inside a reservation, for a retest or a load test",
    NodePhase.EXTERNAL: "Someone else, or Slurm itself, has drained it or set it down. gpufleet never resumes it",
}


class Transition(NamedTuple):
    before: str  # one or more phases
    event: str  # in the audit log
    after: str
    when: str


_DRAINED = "draining drained repairing held"
_OURS = f"{_DRAINED} testing"

TRANSITIONS = (
    Transition("in-service waiting", "drain", "draining drained", "A fault is confirmed, and the cap has room"),
    Transition("in-service", "drain-postponed", "waiting", "A fault is confirmed, but the cap is reached"),
    Transition("in-service", "would-drain", "waiting", "A fault is confirmed, but gpufleet only observes"),
    Transition("waiting", "drain-cancelled", "in-service", "No current report shows the fault"),
    Transition("draining", "drained", "drained", "Its last job has ended"),
    Transition("draining drained repairing", "hold", "held", "It needs a person, or it is drained too often"),
    Transition("held", "release", "draining drained repairing", "An admin has released it"),
    Transition("held", "new-hardware", "draining drained", "An admin has replaced its hardware"),
    Transition("draining drained testing", "resume", "in-service", "It passes its checks, and any benchmark it failed"),
    Transition("draining drained held", "lend", "testing", "A benchmark or a load test has reserved it"),
    Transition("in-service external", "lend", "testing", "An admin has named it for a load test"),
    Transition("testing", "take-back", "draining drained held external", "The test is over, and it may not return yet"),
    # A repair.
    Transition("drained", "wake", "repairing", "It must report or reboot, but power saving has put it to sleep"),
    Transition("drained", "collect-evidence", "repairing", "Its first reboot is next"),
    Transition("drained", "reset-gpu", "repairing", "Its fault needs a GPU reset"),
    Transition("drained", "reboot", "repairing", "Its fault needs a reboot, or a reset has not helped"),
    Transition("drained", "power-cycle", "repairing", "A reboot has not helped, or is not possible"),
    Transition("repairing", "step-done", "draining drained", "The step was carried out"),
    Transition("repairing", "step-failed", "draining drained", "The step has failed, or has missed its deadline"),
    # What other people and Slurm do.
    Transition("in-service waiting", "taken-out", "external", "Someone else has drained it or set it down"),
    Transition("external", "back-in-service", "in-service", "Someone else has resumed it"),
    Transition(_OURS, "taken-over", "external", "Someone else has changed the reason of gpufleet's drain"),
    Transition(_DRAINED, "resumed-by-other", "in-service", "Someone else has ended gpufleet's drain"),
    # Rare.
    Transition("drained", "draining", "draining", "Slurm shows a job on it again"),
    Transition("repairing", "new-hardware", "draining drained", "An admin has replaced its hardware during a step"),
    Transition("held", "resume", "in-service", "Slurm carries out a resume that was requested before the hold"),
    Transition("in-service waiting", "resume-lost", "draining drained", "slurmctld has crashed just after the resume"),
    Transition(
        f"{_OURS} external", "drain", "draining drained", "Slurm shows a late or unsaved drain, or has lost the node"
    ),
)


def transitions_between(before: NodePhase, after: NodePhase) -> list[Transition]:
    return [row for row in TRANSITIONS if before.value in row.before.split() and after.value in row.after.split()]
