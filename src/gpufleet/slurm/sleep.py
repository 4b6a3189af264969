"""Whether a node sleeps. Slurm's word is not enough: it marks a node as off whatever its suspend program did."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from gpufleet.common.state_root import state_folder
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.findings import Finding, Status
from gpufleet.slurm.nodes import Node

_NOTE = Format("gpufleet power note", 1)
# What is left of Slurm's reason once slurmd starts on a node that it has given up.
_AFTER_A_LATE_START = ("", "Node unexpectedly rebooted")


def notes_folder() -> Path:
    return state_folder("power")


class Phase(Enum):
    ASLEEP = "asleep"  # or on its way there
    WAKING = "waking"
    LEFT_ON = "left-on"
    WAKE_FAILED = "wake-failed"


@dataclass(frozen=True)
class Note:
    """What the suspend or the resume program last did with a node."""

    switched_off: bool
    problem: str = ""
    given_up: bool = False  # Slurm has set it down for not waking, and nothing has switched it since

    def save(self, node: str) -> None:
        _NOTE.save(notes_folder() / f"{node}.json", vars(self))

    @staticmethod
    def forget(node: str) -> None:
        (notes_folder() / f"{node}.json").unlink(missing_ok=True)

    @classmethod
    def load(cls, node: str, folder: Path | None = None) -> Note | None:
        """None if it cannot be read, or if the site switches its nodes with its own programs."""
        with suppress(UserError):
            return _NOTE.load(
                (folder or notes_folder()) / f"{node}.json",
                lambda it: cls(bool(it["switched_off"]), str(it["problem"]), bool(it.get("given_up"))),
            )
        return None


@dataclass(frozen=True)
class Sleep:
    phase: Phase
    problem: str = ""

    @property
    def is_silent_on_purpose(self) -> bool:
        return self.phase in (Phase.ASLEEP, Phase.WAKING)

    @property
    def finding(self) -> Finding | None:
        if self.phase is Phase.WAKE_FAILED:
            return Finding("power", Status.FAIL, ": ".join(filter(None, ["did not wake in time", self.problem])))
        return Finding("power", Status.WARN, self.problem) if self.problem else None


def sleep_of(node: Node, note: Note | None) -> Sleep | None:
    """None for a node that is simply awake."""
    problem = note.problem if note else ""
    if node.failed_to_wake or (note and note.given_up and node.state == "DOWN" and node.reason in _AFTER_A_LATE_START):
        return Sleep(Phase.WAKE_FAILED, problem)
    if node.is_waking:
        return Sleep(Phase.WAKING, problem)
    if not node.is_powered_down:
        return None
    is_off = note.switched_off if note else not node.is_out_of_service
    if is_off and problem and node.state == "DOWN":  # a drain has taken the place of Slurm's reason
        return Sleep(Phase.WAKE_FAILED, problem)
    return Sleep(Phase.ASLEEP) if is_off else Sleep(Phase.LEFT_ON, problem)


def read_sleep(nodes: Iterable[Node]) -> dict[str, Sleep]:
    """On the controller. Nodes that are simply awake are left out."""
    concerned = [node for node in nodes if node.is_powered_down or node.is_waking or node.state == "DOWN"]
    try:
        folder = notes_folder() if concerned else None
    except UserError as error:  # draining must go on, so report it for each node
        problem = f"in an unknown power state: {error}"
        return {node.name: Sleep(sleep.phase, problem) for node in concerned if (sleep := sleep_of(node, None))}
    return {node.name: sleep for node in concerned if (sleep := sleep_of(node, Note.load(node.name, folder)))}
