"""Decide which nodes to drain, hold and resume, from the state and the time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from gpufleet.common.hostlist import fold, natural_key
from gpufleet.controller.nodes.acceptance import KEPT_HOLD, hold_for
from gpufleet.controller.nodes.reasons import LOST_NODE, NEW_NODE, reason_for, without_checksum
from gpufleet.controller.nodes.records import Change, Drain, Retest, Step, Waiting, WaitReason, is_resumed
from gpufleet.controller.nodes.state import REPAIR_HOLD, ControllerState
from gpufleet.findings import Finding, Status
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm.nodes import Node

_PUTTING_BACK = (Change.END_RETEST, Change.RESTORE)  # not new drains, so also done while gpufleet only observes


@dataclass(frozen=True)
class Plan:
    steps: list[Step]  # the most urgent first
    waiting: dict[str, WaitReason]


class Cap:
    """Limits our drains in each partition, so that a bug or a fault that all nodes share cannot drain the cluster."""

    def __init__(self, settings: ServiceSettings, nodes: Collection[Node], ours: Collection[str]) -> None:
        self._settings = settings
        self._size = _per_partition(node for node in nodes if node.state != "FUTURE")
        self._ours = _per_partition(node for node in nodes if node.name in ours)
        self._usable = _per_partition(node for node in nodes if node.is_usable and node.name not in ours)
        self._awaited = _per_partition(node for node in nodes if node.is_awaited)

    def take(self, node: Node) -> bool:
        """Count one more drain, if each of the node's partitions has room for it."""
        loss = int(node.is_usable)
        if not all(self._has_room(partition, -loss) for partition in node.partitions):
            return False
        for partition in node.partitions:
            self._ours[partition] += 1
            self._usable[partition] -= loss
        return True

    def expects_room(self, node: Node) -> bool:
        """It only lacks other usable nodes, and those may register in a moment."""
        loss = int(node.is_usable or node.is_awaited)
        return all(self._has_room(partition, self._awaited[partition] - loss) for partition in node.partitions)

    def _has_room(self, partition: str, more_usable: int) -> bool:
        is_below_cap = self._ours[partition] < self._settings.cap_for(self._size[partition])
        return is_below_cap and self._usable[partition] + more_usable >= 1


def _per_partition(nodes: Iterable[Node]) -> Counter[str]:
    return Counter(partition for node in nodes for partition in node.partitions)


def plan(state: ControllerState, now: float) -> Plan:
    """It changes nothing. Only a node that fails a check, or has a record, can need a step."""
    failing = (name for name, health in state.health.items() if health.failures)
    known = [state.nodes[name] for name in {*state.records, *failing} if name in state.nodes]
    wanted = [step for node in known if (step := next_step(state, node, now))]
    if not wanted:
        return Plan([], {})
    ours = {node.name for node in known if _counts_against_cap(state, node)}
    cap = Cap(state.settings, state.nodes.values(), ours)
    # Lost nodes have a cap of their own, so that a dead switch keeps no faulty node in service.
    lost = {name for name, record in state.records.items() if record.drain and record.drain.cause == LOST_NODE}
    cap_of_lost = Cap(state.settings, state.nodes.values(), lost)
    steps, waiting = [], {}
    for step in sorted(wanted, key=_urgency):
        if step.change is Change.DRAIN and step.cause == LOST_NODE:
            if state.settings.drain and cap_of_lost.take(state.nodes[step.node]):
                steps.append(step)
        elif not _may_act(state, step):
            if step.change is Change.DRAIN:
                waiting[step.node] = WaitReason.OBSERVE_ONLY
        elif _needs_room(state, step) and step.node not in ours and not cap.take(state.nodes[step.node]):
            if state.record_of(step.node).waiting or not cap.expects_room(state.nodes[step.node]):
                waiting[step.node] = WaitReason.CAP
        else:
            steps.append(step)
    return Plan(steps, waiting)


def _may_act(state: ControllerState, step: Step) -> bool:
    """Even while gpufleet only observes, an admin has asked for what belongs to a load test or to a new node."""
    record = state.record_of(step.node)
    is_tested = record.repair.has_passed or record.failed_test or (record.retest and record.retest.is_load_test)
    return bool(state.settings.drain or step.change in _PUTTING_BACK or is_tested or state.is_new(step.node))


def _needs_room(state: ControllerState, step: Step) -> bool:
    """A new node has never served, and an admin has asked for the verdict on a node in service."""
    failed_test = state.record_of(step.node).failed_test
    return step.change is Change.DRAIN and not state.is_new(step.node) and (not failed_test or failed_test.soft)


def record_waiting(state: ControllerState, planned: Plan, now: float) -> None:
    """A node whose drain is planned keeps waiting until Slurm shows that drain."""
    for name, why in planned.waiting.items():
        if state.records[name].waiting is not why:
            state.records[name].handling = Waiting(why)
            event = "drain-postponed" if why is WaitReason.CAP else "would-drain"
            state.log(event, name, state.faults(state.nodes[name], now)[0].summary, now)
    faulty = {*planned.waiting, *(step.node for step in planned.steps)}
    for name, record in state.records.items():
        if record.waiting and name not in faulty and not _awaits_first_reports(state, name, now):
            record.handling = None
            state.log_phase_change(name, now)
    capped = [name for name, record in state.records.items() if record.waiting is WaitReason.CAP]
    if capped and not state.cap_reached:
        state.add_event("cap-reached", "", f"left in service although faulty: {fold(capped)}", None, now)
    elif state.cap_reached and not capped:
        state.add_event("cap-cleared", "", "no faulty node waits for a drain", None, now)
    state.cap_reached = bool(capped)


def _awaits_first_reports(state: ControllerState, name: str, now: float) -> bool:
    """A restart of the service must not end an alert that the next reports would raise again."""
    health, just_started = state.health.get(name), now - state.started_at < state.settings.stale_after_s
    return just_started and name in state.nodes and (not health or bool(health.failures))


def _counts_against_cap(state: ControllerState, node: Node) -> bool:
    """Our drains do, and so does a requested drain that Slurm may still carry out."""
    record = state.record_of(node.name)
    has_no_fault = record.hold == KEPT_HOLD or (record.drain and record.drain.cause.status is not Status.FAIL)
    if has_no_fault or state.is_new(node.name):
        return False
    return bool(record.drain or (record.intent and record.intent.change.drains and not node.is_out_of_service))


def _urgency(step: Step) -> tuple[object, ...]:
    """When the cap has room for only some drains, hard faults come first."""
    severity = (step.cause.soft, -step.cause.action.weight) if step.cause else ()
    return (step.change not in (*_PUTTING_BACK, Change.DRAIN), severity, natural_key(step.node))


def next_step(state: ControllerState, node: Node, now: float) -> Step | None:
    """What this one node needs. `plan` then applies the cap."""
    if reason := state.lost_reason(node):
        return Step(Change.RESTORE, node.name, now, reason=reason)
    record = state.record_of(node.name)
    if record.drain:
        step = _for_our_drain(state, node, record.drain, now)
    elif record.retest:
        step = _for_named_node(state, node, record.retest, now)
    else:
        step = _new_drain(state, node, now)
    if step and record.intent:
        # The last request may still take effect, so it can be repeated but not replaced.
        return replace(record.intent, at=now) if step.change is record.intent.change else None
    return step


def _new_drain(state: ControllerState, node: Node, now: float) -> Step | None:
    faults = state.faults(node, now)
    # Slurm itself resumes a node that it has set down for not responding.
    if state.is_new(node.name) and (is_resumed(node) or (node.is_out_of_service and node.is_taken_out_by_slurm)):
        return _drain_step(Change.DRAIN, state, node, NEW_NODE, "", now)
    if state.settings.repair and state.is_lost(node, now):
        faults = [LOST_NODE]
    elif not faults or node.is_out_of_service:
        return None
    settings, drains = state.settings, len(state.recent_drains(node.name, now)) + 1
    hold = ""
    if failed_test := state.record_of(node.name).failed_test:
        hold = hold_for(failed_test)
    elif state.needs_repair(node, now):
        hold = REPAIR_HOLD
    elif drains >= settings.hold_after_drains:
        hold = f"drained {drains} times in {settings.hold_window_days} days"
    return _drain_step(Change.DRAIN, state, node, faults[0], hold, now)


def _for_our_drain(state: ControllerState, node: Node, drain: Drain, now: float) -> Step | None:
    record = state.record_of(node.name)
    is_testing = bool(record.retest) and not node.is_out_for(drain.reason)
    if state.retest_may_run(node, now):
        return None if is_testing else Step(Change.START_RETEST, node.name, now)
    if _may_return(state, node, now):
        return Step(Change.RESUME, node.name, now)
    change = Change.END_RETEST if is_testing else Change.REWORD
    step = _drain_step(change, state, node, _cause(drain, state.faults(node, now), record.hold), record.hold, now)
    is_new_reason = step.reason != without_checksum(node.name, drain.reason) or state.has_overwritten_reason(node)
    return step if is_testing or (is_new_reason and not state.is_rebooting(node)) else None


def _for_named_node(state: ControllerState, node: Node, retest: Retest, now: float) -> Step | None:
    """An admin's own drain is lifted for the test. A node that was in service needs no change."""
    if not retest.admins_reason:
        return None
    if state.retest_may_run(node, now):
        return Step(Change.START_RETEST, node.name, now) if node.is_out_for(retest.admins_reason) else None
    if state.record_of(node.name).repair.has_passed and is_resumed(node):
        return Step(Change.RESUME, node.name, now)
    is_ours_to_end = is_resumed(node) or node.is_taken_out_by_slurm
    return Step(Change.END_RETEST, node.name, now, reason=retest.admins_reason) if is_ours_to_end else None


def _may_return(state: ControllerState, node: Node, now: float) -> bool:
    record, health = state.record_of(node.name), state.trusted_health(node, now)
    passes = health.passes if health else 0
    if record.hold or record.saved_faults or record.repair.running or not state.is_reachable(node):
        return False
    if record.repair.has_passed:
        return passes > 0
    needs_test = state.settings.repair or state.is_new(node.name)
    return state.settings.drain and not needs_test and passes >= state.settings.passes_to_resume


def _cause(drain: Drain, faults: list[Finding], hold: str) -> Finding:
    """The first cause stays in the reason until a worse one comes, or until it has gone and another remains."""
    if not faults:
        return drain.cause
    is_worse = faults[0].action.weight > drain.cause.action.weight
    has_gone = all(fault.check != drain.cause.check for fault in faults)
    return faults[0] if is_worse or (has_gone and not hold) else drain.cause


def _drain_step(change: Change, state: ControllerState, node: Node, cause: Finding, hold: str, now: float) -> Step:
    needs_benchmark = state.record_of(node.name).benchmark is not None
    return Step(change, node.name, now, cause, reason_for(node.name, cause, bool(hold), needs_benchmark), hold)
