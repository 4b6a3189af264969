"""Find whether a node is really off. Slurm marks it as off even if the suspend program left it on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from gpufleet.common.remembered import Remembered
from gpufleet.common.state_root import state_folder
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.findings import Finding, Status
from gpufleet.slurm.nodes import Node

_NOTE = Format("gpufleet power note", 1)
# The node's reason if slurmd starts after ResumeTimeout.
_LATE_START_REASONS = ("", "Node unexpectedly rebooted")


def notes_folder() -> Path:
    return state_folder("power")


class PowerPhase(Enum):
    ASLEEP = "asleep"  # or powering down
    WAKING = "waking"
    LEFT_ON = "left-on"
    WAKE_FAILED = "wake-failed"


@dataclass(frozen=True)
class PowerNote:
    """What the suspend or the resume program last did with a node."""

    switched_off: bool
    problem: str = ""
    given_up: bool = False  # Slurm has set it down at ResumeTimeout, and it has not been switched since

    def save(self, node: str) -> None:
        _NOTE.save(notes_folder() / f"{node}.json", vars(self))

    @staticmethod
    def forget(node: str) -> None:
        (notes_folder() / f"{node}.json").unlink(missing_ok=True)

    @classmethod
    def load(cls, node: str, folder: Path | None = None) -> PowerNote | None:
        """None if it cannot be read, or if the site switches its nodes with its own programs."""
        with suppress(UserError):
            return _load_note((folder or notes_folder()) / f"{node}.json")
        return None

    @classmethod
    def _from_json(cls, saved: Mapping[str, Any]) -> PowerNote:
        return cls(bool(saved["switched_off"]), str(saved["problem"]), bool(saved.get("given_up")))


_load_note = Remembered(lambda path: _NOTE.load(path, PowerNote._from_json))  # thousands of nodes may be asleep


@dataclass(frozen=True)
class PowerState:
    phase: PowerPhase
    problem: str = ""

    @property
    def is_silent_on_purpose(self) -> bool:
        return self.phase in (PowerPhase.ASLEEP, PowerPhase.WAKING)

    @property
    def finding(self) -> Finding | None:
        if self.phase is PowerPhase.WAKE_FAILED:
            return Finding("power", Status.FAIL, ": ".join(filter(None, ["did not wake in time", self.problem])))
        return Finding("power", Status.WARN, self.problem) if self.problem else None


def _state_of(node: Node, note: PowerNote | None) -> PowerState | None:
    """None for a node that is awake."""
    problem = note.problem if note else ""
    if node.failed_to_wake or (note and note.given_up and node.state == "DOWN" and node.reason in _LATE_START_REASONS):
        return PowerState(PowerPhase.WAKE_FAILED, problem)
    if node.is_waking:
        return PowerState(PowerPhase.WAKING, problem)
    if not node.is_powered_down:
        return None
    is_off = note.switched_off if note else not node.is_out_of_service
    if is_off and problem and node.state == "DOWN":  # a drain has replaced Slurm's reason
        return PowerState(PowerPhase.WAKE_FAILED, problem)
    return PowerState(PowerPhase.ASLEEP) if is_off else PowerState(PowerPhase.LEFT_ON, problem)


def read_power_states(nodes: Iterable[Node]) -> dict[str, PowerState]:
    """Call it on the controller. Nodes that are awake are not in the result."""
    candidates = [node for node in nodes if node.is_powered_down or node.is_waking or node.state == "DOWN"]
    try:
        folder = notes_folder() if candidates else None
    except UserError as error:  # draining must go on, so report it for each node
        problem = f"in an unknown power state: {error}"
        return {node.name: PowerState(state.phase, problem) for node in candidates if (state := _state_of(node, None))}
    return {node.name: state for node in candidates if (state := _state_of(node, PowerNote.load(node.name, folder)))}
