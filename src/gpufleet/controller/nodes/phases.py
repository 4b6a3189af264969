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
    HELD = "held"
    TESTING = "testing"
    EXTERNAL = "external"


MEANINGS = {
    NodePhase.IN_SERVICE: "It is neither drained nor down",
    NodePhase.WAITING: "It has a fault but stays in service, because the cap is reached or gpufleet only observes",
    NodePhase.DRAINING: "gpufleet has drained it, and jobs still run on it",
    NodePhase.DRAINED: "gpufleet has drained it, and no job is left. It is resumed when it passes again",
    NodePhase.HELD: "gpufleet has drained it, and does not resume it until an admin runs `gpufleet release`",
    NodePhase.TESTING: "gpufleet has resumed it inside a reservation, for a retest",
    NodePhase.EXTERNAL: "Someone else, or Slurm itself, has drained it or set it down. gpufleet never resumes it",
}


class Transition(NamedTuple):
    before: str  # one or more phases
    event: str  # in the audit log
    after: str
    when: str


_OURS = "draining drained held testing"

TRANSITIONS = (
    Transition("in-service waiting", "drain", "draining drained", "A fault is confirmed, and the cap has room"),
    Transition("in-service", "drain-postponed", "waiting", "A fault is confirmed, but the cap is reached"),
    Transition("in-service", "would-drain", "waiting", "A fault is confirmed, but gpufleet only observes"),
    Transition("waiting", "drain-cancelled", "in-service", "No current report shows the fault"),
    Transition("draining", "drained", "drained", "Its last job has ended"),
    Transition("draining drained", "hold", "held", "The fault needs a repair, or the node is drained too often"),
    Transition("held", "release", "draining drained", "An admin has released it"),
    Transition("held", "new-hardware", "draining drained", "An admin has replaced its hardware"),
    Transition("draining drained testing", "resume", "in-service", "It passes its checks, and any benchmark it failed"),
    Transition("draining drained held", "lend", "testing", "A benchmark has reserved it for a retest"),
    Transition("testing", "take-back", "draining drained held", "The retest is over, and the node may not return yet"),
    # What other people and Slurm do.
    Transition("in-service waiting", "taken-out", "external", "Someone else has drained it or set it down"),
    Transition("external", "back-in-service", "in-service", "Someone else has resumed it"),
    Transition(_OURS, "taken-over", "external", "Someone else has changed the reason of gpufleet's drain"),
    Transition("draining drained held", "resumed-by-other", "in-service", "Someone else has ended gpufleet's drain"),
    # Rare.
    Transition("drained", "draining", "draining", "Slurm shows a job on it again"),
    Transition("held", "resume", "in-service", "Slurm carries out a resume that was requested before the hold"),
    Transition(f"{_OURS} external", "drain", "draining drained", "Slurm shows a late or unsaved drain of gpufleet's"),
)


def transitions_between(before: NodePhase, after: NodePhase) -> list[Transition]:
    return [row for row in TRANSITIONS if before.value in row.before.split() and after.value in row.after.split()]
