"""Work out each node's status and next step, for `gpufleet status` and for the metrics."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from gpufleet.common.hostlist import fold, natural_key
from gpufleet.controller.nodes.acceptance import KEPT_HOLD
from gpufleet.controller.nodes.reasons import next_steps
from gpufleet.controller.nodes.records import NodeRecord, WaitReason, has_jobs, phase_of
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.errors import UserError
from gpufleet.findings import JSON_SCHEMA, Action, Finding, Status, worst, worst_first
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.power_state import PowerPhase, PowerState

_NO_RECORD = NodeRecord()


class NodeStatus(NamedTuple):
    findings: list[Finding]  # the worst first
    reported_at: float | None
    record: NodeRecord  # a copy, so it can be read without the lock
    in_slurm: Node | None
    next_step: str
    power: PowerState | None

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings) if self.findings else Status.OK

    @property
    def is_asleep(self) -> bool:
        """It is off or waking, and its last report had no findings."""
        return bool(self.power and self.power.is_silent_on_purpose and not self.findings)

    @property
    def needs_person(self) -> bool:
        return self.record.hold not in ("", KEPT_HOLD)

    def to_json(self, with_evidence: bool) -> dict[str, Any]:
        """Evidence quotes the kernel log, which names other people's processes, so it is only for root."""
        findings = self.findings if with_evidence else [replace(finding, evidence=()) for finding in self.findings]
        foreign_drain = "other" if self.in_slurm and self.in_slurm.is_out_of_service else None
        return {
            "status": PowerPhase.ASLEEP.value if self.is_asleep else self.status.value,
            "phase": phase_of(self.record, self.in_slurm).value,
            "power": self.power and self.power.phase.value,
            "findings": [finding.to_json() for finding in findings],
            "reported_at": self.reported_at,
            "slurm_state": self.in_slurm and self.in_slurm.full_state,
            "has_jobs": self.in_slurm and has_jobs(self.in_slurm),
            "reason": (self.in_slurm and self.in_slurm.reason) or None,
            "drain": "gpufleet" if self.record.drain else foreign_drain,
            "hold": self.record.hold or None,
            "waiting": self.record.waiting and self.record.waiting.value,
            "lent_to": self.record.retest and self.record.retest.campaign,
            "benchmark_failed": self.record.benchmark is not None,
            "repair_step": self.record.repair.step and self.record.repair.step.value,
            "would_repair": (not self.record.hold and self.record.repair.would_do) or None,
            "archives": list(self.record.repair.archives),
            "next": self.next_step or None,
        }


@dataclass(frozen=True)
class ClusterStatus:
    nodes: Mapping[str, NodeStatus]
    drain_enabled: bool
    cap_reached: bool
    problem: str  # what keeps gpufleet-controller from doing its work
    warning: str = ""  # what is wrong with the cluster, apart from its nodes
    repair_enabled: bool = False
    power_policy: str = ""

    @property
    def status(self) -> Status:
        statuses = [node.status for node in self.nodes.values()]
        if self.problem or not self.nodes:
            statuses.append(Status.UNKNOWN)
        return worst([*statuses, Status.WARN if self.warning else Status.OK])

    def to_json(self, with_evidence: bool) -> dict[str, Any]:
        return {
            "schema": JSON_SCHEMA,
            "status": self.status.value,
            "drain_enabled": self.drain_enabled,
            "repair_enabled": self.repair_enabled,
            "cap_reached": self.cap_reached,
            "problem": self.problem or None,
            "warning": self.warning or None,
            "power_policy": self.power_policy or None,
            "nodes": {name: node.to_json(with_evidence) for name, node in self.nodes.items()},
        }


def is_listed(state: ControllerState, name: str) -> bool:
    """Slurm has the node, or it reports and has not left the inventory."""
    is_in_slurm = name in state.nodes and state.nodes[name].state != "FUTURE"
    return is_in_slurm or (name in state.health and (state.roster is None or name in state.roster))


def require_listed(state: ControllerState, names: Sequence[str], problem: str) -> Sequence[str]:
    if unknown := {name for name in names if not is_listed(state, name)}:
        raise UserError(f"{fold(unknown)}: no such node. {problem or 'See the names in: gpufleet status'}")
    return names


def cluster_status(
    state: ControllerState, power: Mapping[str, PowerState], problem: str, now: float, names: Collection[str] | None
) -> ClusterStatus:
    """Of the named nodes, or of all."""
    names = names or _in_order(frozenset(name for name in {*state.nodes, *state.health} if is_listed(state, name)))
    nodes = {name: _node_status(state, name, power.get(name), now) for name in names}
    return ClusterStatus(nodes, state.settings.drain, state.cap_reached, problem, repair_enabled=state.settings.repair)


@lru_cache(maxsize=1)  # the names hardly ever change
def _in_order(names: frozenset[str]) -> Sequence[str]:
    return sorted(names, key=natural_key)


def _node_status(state: ControllerState, name: str, power: PowerState | None, now: float) -> NodeStatus:
    health, node = state.health.get(name), state.nodes.get(name)
    is_plain = name not in state.records and not power and node and not node.is_taken_out_by_slurm
    if is_plain and health and not health.report.findings and not state.is_stale(health, now):
        return NodeStatus([], health.received_at, _NO_RECORD, node, "", None)  # as nearly all of a large cluster
    record = state.record_of(name)
    findings = [*(health.report.findings if health else ()), *record.saved_faults]
    advice = ""
    if not health or state.is_stale(health, now):
        if not (power and power.is_silent_on_purpose):
            silence = "its agent has stopped reporting" if health else "no report since gpufleet-controller started"
            findings.append(Finding("report", Status.UNKNOWN, silence))
            advice = "check the node and its gpufleet-agent service"
    elif record.drain and health.report.is_pass and not record.saved_faults:
        findings.insert(0, Finding("drain", Status.WARN, _progress(state, name, health.passes)))
    if power and power.finding:
        findings.append(power.finding)
        advice = "gpufleet switch state, on the controller"
    how_to_resume = ""
    if node and node.is_taken_out_by_slurm and not (power and power.phase is PowerPhase.WAKE_FAILED):
        summary = "Slurm has taken it out of service" if node.is_out_of_service else "Slurm gives it no jobs"
        findings.append(Finding("slurm", Status.WARN, summary, evidence=(f"State={node.full_state}",)))
        how_to_resume = _how_to_resume(node)
    if not state.nodes:
        findings.append(Finding("slurm", Status.UNKNOWN, "Slurm has listed no node yet"))
    elif node is None:
        findings.append(Finding("slurm", Status.UNKNOWN, "Slurm lists no node of this name"))
        advice = advice or "add it to Slurm, set slurm_node_name, or take it out of the inventory"
    findings = worst_first(findings)
    next_step = _next_step(state, name, findings[0].action if findings else Action.NONE)
    if record.waiting is WaitReason.CAP:
        next_step = ", then ".join(filter(None, ["drain it by hand", next_step]))
    next_step = ", then ".join(filter(None, [next_step, how_to_resume]))
    reported_at = health.received_at if health else None
    return NodeStatus(findings, reported_at, record.copy(), node, next_step or advice, power)


def _progress(state: ControllerState, name: str, passes: int) -> str:
    """For a node of our drain that passes its checks."""
    record, needed = state.record_of(name), state.settings.passes_to_resume
    if record.hold:
        return f"passes its checks again (held: {record.hold})"
    if state.is_new(name):
        return "is new, and must pass a load test"
    if state.settings.repair and passes >= needed:
        return "passes its checks again, and must pass a load test"
    return f"passes its checks again ({passes} of {needed} in a row)"


def _next_step(state: ControllerState, name: str, action: Action) -> str:
    """What a person should do. That is nothing while gpufleet itself resets, reboots or tests the node."""
    record = state.record_of(name)
    if state.settings.repair and record.drain and action in (Action.RESET_GPU, Action.REBOOT):
        if not record.hold and not record.benchmark:
            return "wait for gpufleet's repair"
        if record.drain.cause.action is Action.REPAIR:  # a reset and a reboot have not helped
            action = Action.REPAIR
    steps = next_steps(name, action, bool(record.hold), record.benchmark is not None)
    needs_admins_test = state.is_new(name) and not state.settings.repair and not record.retest
    return steps or (f"gpufleet accept {name}" if needs_admins_test else "")


def _how_to_resume(node: Node) -> str:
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
