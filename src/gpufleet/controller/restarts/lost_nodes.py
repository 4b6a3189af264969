"""Decide that a node is gone, long before Slurm does. A silent agent is only a reason to look."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from gpufleet.controller.nodes.records import has_jobs
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.controller.restarts.records import NodeFault

LOST = "node-lost"

_LATE_S = 10
_UNREACHABLE_S = 20  # longer than a switch needs to find a new path
_WITNESSES = 3


def suspects(state: ControllerState, now: float) -> list[str]:
    """The nodes with jobs whose agent has missed a report."""
    due = now - state.settings.interval_s - _LATE_S
    return [
        name
        for name, node in state.nodes.items()
        if (state.health[name].received_at if name in state.health else state.started_at) < due
        if has_jobs(node) and not node.is_waking
    ]


def witnesses(state: ControllerState, suspected: Collection[str]) -> list[str]:
    """The nodes that have reported last. If they do not answer either, this host has lost its network."""
    if not suspected:
        return []
    suspected = set(suspected)
    others = [name for name in state.health if name in state.nodes and name not in suspected]
    return sorted(others, key=lambda name: state.health[name].received_at)[-_WITNESSES:]


def lost_nodes(state: ControllerState, unreachable_since: Mapping[str, float], now: float) -> list[NodeFault]:
    """More nodes than gpufleet may drain do not die together: their network is at fault, and their jobs may go on."""
    if len(unreachable_since) > state.settings.cap_for(len(state.nodes)):
        return []
    return [
        NodeFault(name, LOST, "The node no longer answers", since, since - state.settings.interval_s - _LATE_S)
        for name, since in unreachable_since.items()
        if name in state.nodes and now - since >= _UNREACHABLE_S
    ]
