"""`gpufleet status` for people. It works from the JSON, which is all that a client has."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.findings import Finding, Status
from gpufleet.health.show import headline

_NOT_DRAINED = {"cap": "not drained: cap reached", "observe-only": "would be drained"}
_POWER = {"asleep": "switched off", "waking": "waking", "left-on": "on, though Slurm takes it for off"}


def cluster_text(document: Mapping[str, Any]) -> str:
    """Nodes of which the same is true share a line."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, node in document["nodes"].items():
        groups.setdefault((node["status"], _gist(node), _standing(node), _next(node, name)), []).append(name)
    rows = [
        (status, fold(names), gist or _count(len(names)), standing, next_step.replace("\0", fold(names)))
        for (status, gist, standing, next_step), names in groups.items()
    ]
    rows.sort(key=lambda row: (-1 if row[0] == "asleep" else Status(row[0]).severity, row[3]))
    return _printable([*_table(rows), *_remarks(document)])


def node_text(document: Mapping[str, Any]) -> str:
    ((name, node),) = document["nodes"].items()
    facts = {
        "reported": _clock_time(node["reported_at"]) if node["reported_at"] else "not since the controller started",
        "slurm": node["slurm_state"],
        "standing": _standing(node),
        "reason": node["drain"] == "gpufleet" and node["reason"],
        "hold": node["hold"],
        "next": node["next"],
    }
    lines = [f"{name}: {node['status']}", *_table([(f"  {key}", fact) for key, fact in facts.items() if fact])]
    for finding in map(Finding.from_json, node["findings"]):
        lines += ["", f"{finding.status.value}: {headline(finding)}", *(f"    {line}" for line in finding.evidence)]
    history = [(_clock_time(event["at"]), event["event"], event["detail"]) for event in document["history"]]
    return _printable([*lines, "", *(_table(history) or ["The audit log has nothing on it."]), *_remarks(document)])


def _clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _gist(node: Mapping[str, Any]) -> str:
    findings = node["findings"]
    if not findings:
        return ""
    return headline(Finding.from_json(findings[0])) + (f" (and {len(findings) - 1} more)" if len(findings) > 1 else "")


def _standing(node: Mapping[str, Any]) -> str:
    return "; ".join(filter(None, [_service(node), _POWER.get(node.get("power", ""))]))


def _service(node: Mapping[str, Any]) -> str:
    if node["lent_to"]:
        return f"lent to {node['lent_to']} for a retest"
    if node["drain"] == "other":
        return f"out of service, not by gpufleet: {node['reason'] or 'no reason given'}"
    if node["drain"]:
        is_busy = any(word in (node["slurm_state"] or "") for word in ("ALLOCATED", "MIXED", "COMPLETING"))
        return ("draining" if is_busy else "drained") + (", held" if node["hold"] else "")
    return _NOT_DRAINED.get(node["waiting"], "")


def _next(node: Mapping[str, Any], name: str) -> str:
    """The name gives way to a mark, so that nodes can share a line and a command."""
    marked = re.sub(rf"(?<=release ){re.escape(name)}|(?<=NodeName=){re.escape(name)}", "\0", node["next"] or "")
    return marked and f"next: {marked}"


def _count(nodes: int) -> str:
    return "1 node" if nodes == 1 else f"{nodes} nodes"


def _remarks(document: Mapping[str, Any]) -> Iterator[str]:
    if document["problem"]:
        yield f"The controller has a problem: {document['problem']}"
    elif not document["nodes"]:
        yield "Slurm lists no nodes, and none has reported."
    if document["cap_reached"]:
        yield "The drain cap is reached, so faulty nodes are in service. Look for a cause that they share."
    if not document["drain_enabled"]:
        yield "gpufleet only observes. To let it drain and resume nodes, set health_service_drain: true."


def _table(rows: list[Any]) -> list[str]:
    """A row's last cell does not widen its column, and an empty column is left out."""
    widths: dict[int, int] = {}
    for row in rows:
        for column, cell in enumerate(row):
            if any(row[column + 1 :]):
                widths[column] = max(widths.get(column, 0), len(cell))
    cells = [[cell.ljust(widths.get(column, 0)) for column, cell in enumerate(row)] for row in rows]
    return ["   ".join(filter(None, row)).rstrip() for row in cells]


def _printable(lines: list[str]) -> str:
    """Reasons and log lines are other people's text, and this goes to root's terminal."""
    return "\n".join("".join(each if each.isprintable() else " " for each in line) for line in lines)
