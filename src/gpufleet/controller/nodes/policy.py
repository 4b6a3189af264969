"""Which nodes to drain and which to resume: a pure function of the state, Slurm's nodes and the time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gpufleet.common.hostlist import natural_key
from gpufleet.controller.nodes.cap import Cap
from gpufleet.controller.nodes.reasons import reason_for, without_checksum
from gpufleet.controller.nodes.records import Change, Drain, Step, Waiting
from gpufleet.controller.nodes.state import REPAIR_HOLD, ControllerState
from gpufleet.findings import Finding
from gpufleet.slurm.nodes import Node, as_reason

_PUTTING_BACK = (Change.TAKE_BACK, Change.RESTORE)  # no new drains, so also done while gpufleet only observes


@dataclass(frozen=True)
class Plan:
    steps: list[Step]  # the most urgent first
    waiting: dict[str, Waiting]


def plan(state: ControllerState, nodes: Mapping[str, Node], now: float) -> Plan:
    """The state must have observed these nodes."""
    known = [nodes[name] for name in nodes.keys() & {*state.records, *state.health}]
    wanted = [step for node in known if (step := _next_step(state, node, now))]
    if not wanted:
        return Plan([], {})
    ours = {node.name for node in known if _counts_as_ours(state, node)}
    cap = Cap(state.settings, nodes.values(), ours)
    steps, waiting = [], {}
    for step in sorted(wanted, key=_urgency):
        if not state.settings.drain and step.change not in _PUTTING_BACK:
            if step.change is Change.DRAIN:
                waiting[step.node] = Waiting.OBSERVE_ONLY
        elif step.change is Change.DRAIN and step.node not in ours and not cap.take(nodes[step.node]):
            waiting[step.node] = Waiting.CAP
        else:
            steps.append(step)
    return Plan(steps, waiting)


def _counts_as_ours(state: ControllerState, node: Node) -> bool:
    """So does a drain that was asked for and may yet happen."""
    record = state.record_of(node.name)
    return bool(record.drain or (record.intent and record.intent.change.drains and not node.is_out_of_service))


def _urgency(step: Step) -> tuple[object, ...]:
    """When the cap leaves room for only some, hard faults get it."""
    gravity = (step.cause.soft, -step.cause.action.weight) if step.cause else ()
    return (step.change not in (*_PUTTING_BACK, Change.DRAIN), gravity, natural_key(step.node))


def _next_step(state: ControllerState, node: Node, now: float) -> Step | None:
    if reason := state.lost_reason(node):
        return Step(Change.RESTORE, node.name, now, reason=as_reason(reason))
    record = state.record_of(node.name)
    step = _for_our_drain(state, node, record.drain, now) if record.drain else _for_any_other(state, node, now)
    if step and record.intent:
        # The last request may yet take effect, so it can be repeated but not replaced.
        return replace(record.intent, at=now) if step.change is record.intent.change else None
    return step


def _for_any_other(state: ControllerState, node: Node, now: float) -> Step | None:
    faults = state.faults(node, now)
    if not faults or node.is_out_of_service:
        return None
    settings, drains = state.settings, len(state.recent_drains(node.name, now)) + 1
    hold = ""
    if state.needs_repair(node, now):
        hold = REPAIR_HOLD
    elif drains >= settings.hold_after_drains:
        hold = f"drained {drains} times in {settings.hold_window_days} days"
    return _draining(Change.DRAIN, state, node, faults[0], hold, now)


def _for_our_drain(state: ControllerState, node: Node, drain: Drain, now: float) -> Step | None:
    record = state.record_of(node.name)
    is_lent = not node.is_out_for(drain.reason)
    if state.lease_holds(node, now):
        return None if is_lent else Step(Change.LEND, node.name, now)
    if _may_return(state, node, now):
        return Step(Change.RESUME, node.name, now)
    change = Change.TAKE_BACK if is_lent else Change.REWORD
    step = _draining(change, state, node, _cause(drain, state.faults(node, now), record.hold), record.hold, now)
    has_news = step.reason != without_checksum(node.name, drain.reason)
    return step if is_lent or (has_news and not node.is_rebooting) else None


def _may_return(state: ControllerState, node: Node, now: float) -> bool:
    record, health = state.record_of(node.name), state.trusted_health(node, now)
    passes = health.passes if health else 0
    is_reachable = node.has_registered and not node.is_rebooting
    may_act = state.settings.drain and is_reachable
    return may_act and passes >= state.settings.passes_to_resume and not record.hold and not record.benchmark


def _cause(drain: Drain, faults: list[Finding], hold: str) -> Finding:
    """The first cause stays in the reason until a worse one comes, or until it has gone and another remains."""
    if not faults:
        return drain.cause
    is_worse = faults[0].action.weight > drain.cause.action.weight
    has_gone = all(fault.check != drain.cause.check for fault in faults)
    return faults[0] if is_worse or (has_gone and not hold) else drain.cause


def _draining(change: Change, state: ControllerState, node: Node, cause: Finding, hold: str, now: float) -> Step:
    needs_benchmark = state.record_of(node.name).benchmark is not None
    return Step(change, node.name, now, cause, reason_for(node.name, cause, bool(hold), needs_benchmark), hold)
