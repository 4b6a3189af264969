"""The format of state.json, and how its older versions are read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpufleet.common.stored import Format
from gpufleet.controller.nodes.records import AuditEvent, NodeRecord


@dataclass(frozen=True)
class SavedState:
    nodes: dict[str, NodeRecord]
    newest_events: list[AuditEvent]  # they explain the last change, and the audit log may still lack them
    cap_reached: bool
    knows_phases: bool


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has `drain`, `lease` and `waiting` in place of `handling`, and no phases."""
    # `knows_phases` is false, so the first round corrects each `logged_phase` without an event.
    added = {"logged_phase": "in-service", "sleeping_drain": None, "benchmark_skipped_at": 0}
    nodes = {name: {**added, **old, "handling": _handling(old)} for name, old in document["nodes"].items()}
    return {
        "nodes": nodes,
        "newest_events": [{**event, "phase": None} for event in document["newest_events"]],
        "cap_reached": any(record["waiting"] == "cap" for record in nodes.values()),
        "knows_phases": False,
    }


def _handling(old: dict[str, Any]) -> dict[str, Any] | None:
    if old["drain"] is None:
        return old["waiting"] and {"kind": "waiting", "why": old["waiting"]}
    drain = {"kind": "drain", **old["drain"]}
    if lease := old["lease"]:
        return {"kind": "retest", "drain": drain, "campaign": lease["borrower"], "until": lease["until"]}
    return drain


FORMAT = Format("gpufleet controller state", 2, migrations={1: _from_version_1})
