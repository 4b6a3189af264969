"""Take a node out of service for a named roll, and put it back. These functions run on the controller.

A roll knows its own drain by the reason. Any other drain is left exactly as it is. Since its owner may lift it
while the node is being worked on, such a node is also reserved.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.state_root import state_folder
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.slurm import nodes, reservations

_DONE = Format("gpufleet maintenance", 1)


def reservation_of(node: str) -> str:
    return f"maintenance-{node}"


@dataclass(frozen=True)
class _Turn:
    """One node's part in a roll."""

    roll: str
    node: nodes.Node

    @classmethod
    def of(cls, request: dict[str, Any]) -> _Turn:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", request["name"]):
            raise UserError(f"maintenance_name {request['name']!r} must be up to 64 letters, digits and _.-")
        return cls(request["name"], nodes.read_nodes(request["node"])[request["node"]])

    @property
    def reason(self) -> str:
        return f"rolling maintenance: {self.roll}"

    @property
    def is_our_drain(self) -> bool:
        has_stopped = self.node.reason.startswith(f"{self.reason}: stopped: ")
        return self.node.is_drained and (has_stopped or self.node.is_out_for(self.reason))

    @property
    def is_held_by_another(self) -> bool:
        return self.node.is_out_of_service and not self.is_our_drain

    @property
    def record(self) -> Path:
        return state_folder("maintenance") / self.roll / f"{self.node.name}.json"

    @property
    def reservation(self) -> str:
        return reservation_of(self.node.name)


def take_out(request: dict[str, Any]) -> dict[str, Any]:
    """Repeat it until `waiting_for` is empty."""
    turn = _Turn.of(request)
    name = turn.node.name
    if turn.record.exists():
        return {"due": False, "msg": _DONE.load(turn.record, lambda _: f"already done under the name {turn.roll}")}
    if request["check"]:
        return {"due": False, "changed": True, "msg": "would be drained and worked on"}
    if turn.is_held_by_another:
        reservations.create_for_maintenance(turn.reservation, turn.node.name)
    elif turn.node.reason != turn.reason or not turn.node.is_drained:
        nodes.drain(name, turn.reason)
    jobs = nodes.jobs_on([name])
    return {"due": True, "changed": True, "waiting_for": f"jobs to end ({', '.join(jobs)})" if jobs else ""}


def put_back(request: dict[str, Any]) -> dict[str, Any]:
    """Repeat it until `waiting_for` is empty. The node counts as done only when Slurm has it back."""
    turn = _Turn.of(request)
    node = turn.node
    if not node.has_registered:
        return {"waiting_for": f"slurmd to register (the node is {node.full_state})"}
    if turn.is_our_drain:
        nodes.resume(node.name)
        return {"waiting_for": "Slurm to take the node back"}
    reservations.delete(turn.reservation)
    turn.record.parent.mkdir(parents=True, exist_ok=True)
    _DONE.save(turn.record, {})
    outcome = f"still out of service: {node.reason}" if turn.is_held_by_another else "back in service"
    return {"changed": True, "msg": f"done, {outcome}"}


def give_up(request: dict[str, Any]) -> dict[str, Any]:
    turn = _Turn.of(request)
    if turn.is_held_by_another:
        reservations.create_for_maintenance(turn.reservation, turn.node.name)
        held = f"keeps its drain and the reservation {turn.reservation}"
    else:
        nodes.drain(turn.node.name, f"{turn.reason}: stopped: {request['cause']}")
        reservations.delete(turn.reservation)
        held = "stays drained"
    return {
        "failed": True,
        "msg": f"{request['cause'].rstrip('.')}. {turn.node.name} {held}, and the roll stops. "
        f"Run the same command to go on, with --limit '!{request['host']}' to leave this node out.",
    }
