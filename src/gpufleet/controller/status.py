"""The state of the cluster, as `gpufleet status` and the controller's metrics give it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gpufleet.common.hostlist import natural_key
from gpufleet.controller.nodes.reasons import next_steps
from gpufleet.controller.nodes.records import NodeRecord, Waiting
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.findings import JSON_SCHEMA, Action, Finding, Status, worst, worst_first
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.sleep import Phase, Sleep


@dataclass(frozen=True)
class NodeStatus:
    findings: list[Finding]  # the worst first
    reported_at: float | None
    record: NodeRecord
    in_slurm: Node | None
    next_step: str
    sleep: Sleep | None

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    @property
    def is_asleep(self) -> bool:
        """And its last report had nothing to say."""
        return bool(self.sleep and self.sleep.is_silent_on_purpose and not self.findings)

    @property
    def drain(self) -> str | None:
        if self.record.drain:
            return "gpufleet"
        return "other" if self.in_slurm and self.in_slurm.is_out_of_service else None

    def to_json(self, with_evidence: bool) -> dict[str, Any]:
        findings = self.findings if with_evidence else [replace(finding, evidence=()) for finding in self.findings]
        return {
            "status": Phase.ASLEEP.value if self.is_asleep else self.status.value,
            "power": self.sleep and self.sleep.phase.value,
            "findings": [finding.to_json() for finding in findings],
            "reported_at": self.reported_at,
            "slurm_state": self.in_slurm and self.in_slurm.full_state,
            "reason": (self.in_slurm and self.in_slurm.reason) or None,
            "drain": self.drain,
            "hold": self.record.hold or None,
            "waiting": self.record.waiting and self.record.waiting.value,
            "lent_to": self.record.lease and self.record.lease.borrower,
            "benchmark_failed": self.record.benchmark is not None,
            "next": self.next_step or None,
        }


@dataclass(frozen=True)
class ClusterStatus:
    nodes: Mapping[str, NodeStatus]
    drain_enabled: bool
    cap_reached: bool
    problem: str  # what keeps the controller from doing its work

    @property
    def status(self) -> Status:
        blind = [Status.UNKNOWN] if self.problem or not self.nodes else []
        return worst([*blind, *(view.status for view in self.nodes.values())])

    def to_json(self, with_evidence: bool) -> dict[str, Any]:
        return {
            "schema": JSON_SCHEMA,
            "status": self.status.value,
            "drain_enabled": self.drain_enabled,
            "cap_reached": self.cap_reached,
            "problem": self.problem or None,
            "nodes": {name: view.to_json(with_evidence) for name, view in self.nodes.items()},
        }


def overview(
    state: ControllerState, nodes: Mapping[str, Node], sleep: Mapping[str, Sleep], problem: str, now: float
) -> ClusterStatus:
    names = {name for name, node in nodes.items() if node.state != "FUTURE"}
    names.update(filter(state.may_be_member, state.health))
    views = {name: _view(state, name, nodes.get(name), sleep.get(name), now) for name in sorted(names, key=natural_key)}
    return ClusterStatus(views, state.settings.drain, bool(state.capped), problem)


def _view(state: ControllerState, name: str, node: Node | None, sleep: Sleep | None, now: float) -> NodeStatus:
    record, health = state.record_of(name), state.health.get(name)
    findings = [*(health.report.findings if health else ()), *([record.benchmark] if record.benchmark else [])]
    advice = ""
    if not health or state.is_stale(health, now):
        if not (sleep and sleep.is_silent_on_purpose):
            silence = "its health service has stopped reporting" if health else "no report since the controller started"
            findings.append(Finding("report", Status.UNKNOWN, silence))
            advice = "check the node and its gpufleet-agent service"
    elif record.drain and health.report.is_pass and not record.benchmark:
        progress = record.hold or f"{health.passes} of {state.settings.passes_to_resume} in a row"
        findings.insert(0, Finding("drain", Status.WARN, f"passes its checks again ({progress})"))
    if sleep and sleep.finding:
        findings.append(sleep.finding)
        advice = "gpufleet switch state, on the controller"
    way_back = ""
    if node and node.is_taken_out_by_slurm and not (sleep and sleep.phase is Phase.WAKE_FAILED):
        summary = "Slurm has taken it out of service" if node.is_out_of_service else "Slurm gives it no jobs"
        findings.append(Finding("slurm", Status.WARN, summary, evidence=(f"State={node.full_state}",)))
        way_back = _way_back(node)
    if node is None:
        findings.append(Finding("slurm", Status.UNKNOWN, "Slurm lists no node of this name"))
        advice = advice or "add it to Slurm, set slurm_node_name, or take it out of the inventory"
    findings = worst_first(findings)
    action = findings[0].action if findings else Action.NONE
    next_step = next_steps(name, action, bool(record.hold), record.benchmark is not None)
    if record.waiting is Waiting.CAP:
        next_step = ", then ".join(filter(None, ["drain it by hand", next_step]))
    next_step = ", then ".join(filter(None, [next_step, way_back]))
    reported_at = health.received_at if health else None
    return NodeStatus(findings, reported_at, record, node, next_step or advice, sleep)


def _way_back(node: Node) -> str:
    """For a node that Slurm took out. gpufleet never resumes those."""
    if "NOT_RESPONDING" in node.flags:
        return "check the node and its slurmd service"
    if "INVALID_REG" in node.flags:
        remedy = "compare slurmd -C and slurmd -G with slurm.conf"
    elif node.reason.startswith("Kill task failed"):
        remedy = "reboot it if the job's processes are still there"
    else:
        remedy = "read its slurmd log"
    return f"{remedy}, then scontrol update NodeName={node.name} State=RESUME"
