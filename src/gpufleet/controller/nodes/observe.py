"""Update the state from what Slurm shows. Our own step counts only once Slurm shows it, as a person's change does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from gpufleet.controller.nodes import acceptance, attempts
from gpufleet.controller.nodes.phases import NodePhase
from gpufleet.controller.nodes.reasons import LOST_NODE, unsaved_drain
from gpufleet.controller.nodes.records import Change, Drain, NodeRecord, RecentChange, SleepingDrain, Step, is_resumed
from gpufleet.controller.nodes.repair_records import Repair
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.findings import Action, Status, fail
from gpufleet.protocol.reports import Clearance
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.state_save import SAVED_WITHIN_S

_UNSAVED_HOLD = "it was held while the state could not be saved"
# A slurmctld that hung may still carry out a request that timed out, until its munge credential expires (300 s).
_INTENT_LIFE_S = 360
_NEW_NODE_ARRIVES_IN_S = 86400  # a playbook announces it before Slurm and the roster have it
_UNKILLABLE = fail("kill-task", "A job has left a process that cannot be killed", Action.REBOOT)


def observe_cluster(state: ControllerState, nodes: Mapping[str, Node], may_have_crashed: bool, now: float) -> None:
    """`may_have_crashed` is about slurmctld, and the time since the last reading."""
    state.nodes = dict(nodes)
    _forget_departed(state, now)
    for node in nodes.values():
        observe_node(state, node, now, may_have_crashed)
    for name in state.records.keys() - nodes.keys():
        state.log_phase_change(name, now)
    state.knows_phases = True


def observe_node(state: ControllerState, node: Node, now: float, may_have_crashed: bool = False) -> None:
    state.nodes[node.name] = node
    if not (node.name in state.records or node.is_out_of_service):
        return
    record = state.records[node.name]
    was_external = record.logged_phase is NodePhase.EXTERNAL
    _recover_unsaved_drain(record, node, now)
    if record.intent:
        _check_intent(state, record, record.intent, node, now)
    if record.recent_change:
        _check_recent_change(state, record.recent_change, node, may_have_crashed, now)
    if not state.lost_reason(node):
        record.sleeping_drain = SleepingDrain.of(node)
        if record.drain:
            _check_our_drain(state, record, record.drain, node, now)
        elif record.retest and not record.intent:
            acceptance.observe_named_node(state, record.retest, node, now)
    attempts.observe_attempt(state, node, now)
    if record.waiting and node.is_out_of_service:
        record.handling = None
    state.log_phase_change(node.name, now)
    if was_external and not node.is_out_of_service:
        _recount_soft_faults(state, node.name)


def _forget_departed(state: ControllerState, now: float) -> None:
    """A node has left only when both the inventory and Slurm lack it. Its agent may still report."""
    if state.roster is None:
        return
    announced = {name for name, record in state.records.items() if now - record.new_since < _NEW_NODE_ARRIVES_IN_S}
    members = {*state.nodes, *state.roster, *announced}
    for name in sorted({*state.members, *state.records, *state.health} - members):
        record = state.records.pop(name, NodeRecord())
        state.health.pop(name, None)
        if name in state.members or record != NodeRecord():
            state.add_event("left", name, "it is neither in the inventory nor in Slurm", None, now)
    state.members = members


def _recover_unsaved_drain(record: NodeRecord, node: Node, now: float) -> None:
    """The disk failed, and a reboot then removed the copy in memory. Only the reason in Slurm is left."""
    found = unsaved_drain(node)
    if found and found.reason not in (known.reason for known in (record.drain, record.intent) if known):
        hold = _UNSAVED_HOLD if found.is_held else ""
        record.intent = Step(Change.DRAIN, node.name, now, found.cause, found.reason, hold)
        if found.needs_benchmark and not record.benchmark:
            record.benchmark = replace(found.cause, check="benchmark")


def _check_intent(state: ControllerState, record: NodeRecord, step: Step, node: Node, now: float) -> None:
    """Complete the step if Slurm shows its result, or drop it once Slurm can no longer carry it out."""
    if step.cause and node.is_out_for(step.reason):
        record.watch_drain(step.reason, now)
        _set_drain(record, Drain(step.cause, step.reason))
        if step.change is Change.DRAIN and (step.cause.status is Status.FAIL or step.cause == LOST_NODE):
            record.drained_at, record.hold = [*state.recent_drains(node.name, now), now], ""
        state.log(step.change.value, node.name, step.reason, now)
        if step.change is Change.DRAIN and step.hold:
            record.hold = step.hold
            state.log("hold", node.name, step.hold, now)
    elif step.change is Change.RESTORE and node.is_drained and node.is_out_for(step.reason):
        record.watch_drain(step.reason, now)
        state.log("restore", node.name, step.reason, now)
    elif step.change is Change.END_RETEST and not step.cause and _is_admins_again(node, step):
        record.handling, record.repair, record.recent_change = None, Repair(), RecentChange(now, step.reason)
        state.log("take-back", node.name, node.reason, now)
    elif step.change is Change.START_RETEST and record.retest and not node.is_out_of_service:
        kind = "load test" if record.retest.is_load_test else "retest"
        state.log("lend", node.name, f"resumed for a {kind} by {record.retest.campaign}", now)
    elif not step.change.drains and not node.is_out_of_service:
        passed = "its load test" if record.repair.has_passed else f"{state.settings.passes_to_resume} checks in a row"
        record.recent_change = RecentChange(now, resumed=record.drain) if record.drain else None
        record.end_handling()
        state.log("resume", node.name, f"passed {passed}", now)
    elif abs(now - step.at) < _INTENT_LIFE_S:
        return
    record.intent = None
    state.hold_if_repair_needed(node, now)


def _is_admins_again(node: Node, step: Step) -> bool:
    """With the old reason, or with one that the admin has just given."""
    return node.is_drained and (node.is_out_for(step.reason) or not node.is_taken_out_by_slurm)


def _check_recent_change(
    state: ControllerState, change: RecentChange, node: Node, may_have_crashed: bool, now: float
) -> None:
    """A slurmctld that crashes loses its last seconds. That must not pass for a person's resume or drain."""
    record = state.records[node.name]
    is_lost = (may_have_crashed or change.is_lost) and change.is_undone_on(node) and not record.retest
    if is_lost and change.resumed:  # it is not simply repeated, because the node may have failed since
        record.handling, record.recent_change = change.resumed, None
        state.log("resume-lost", node.name, "slurmctld had not saved the resume", now)
        state.hold_if_repair_needed(node, now)
    elif is_lost:
        record.recent_change = replace(change, is_lost=True)
    elif change.is_lost or not change.is_shown_on(node) or abs(now - change.at) > SAVED_WITHIN_S:
        record.recent_change = None


def _check_our_drain(state: ControllerState, record: NodeRecord, drain: Drain, node: Node, now: float) -> None:
    if state.has_overwritten_reason(node):  # the policy puts ours back
        unkillable = _UNKILLABLE if node.has_unkillable_task else record.repair.unkillable
        record.handling, record.repair = drain, replace(record.repair, unkillable=unkillable, has_passed=False)
    elif record.retest and record.retest.is_load_test and node.is_out_of_service and node.is_taken_out_by_slurm:
        record.handling = replace(record.retest, until=0)  # the load has crashed it, and the policy drains it again
    elif node.is_out_for(drain.reason):
        _keep_our_drain(state, record, drain, node, now)
    elif record.retest and is_resumed(node):
        return
    elif node.is_out_of_service:
        record.end_handling()
        if record.intent and not record.intent.change.drains:
            record.intent = None  # or their resume would be logged as ours
        state.log("taken-over", node.name, f"the reason is now: {node.reason}", now)
    else:
        # After a reboot with nextstate=RESUME, nobody has seen what the kernel logged since, so that still counts.
        if drain.log_position and node.booted_at < max(record.drained_at, default=now):
            record.clearance = Clearance(now, drain.log_position)
        if record.benchmark:
            record.benchmark_skipped_at = now
        record.benchmark = None
        record.end_handling()
        state.log("resumed-by-other", node.name, "this counts as a release", now)


def _keep_our_drain(state: ControllerState, record: NodeRecord, drain: Drain, node: Node, now: float) -> None:
    if record.retest and not record.intent and not state.retest_may_run(node, now):
        record.handling = drain
    if health := state.health.get(node.name):
        _set_drain(record, replace(drain, log_position=health.report.log_position))
    if node.was_left_down and not record.hold:
        record.hold = "an admin has rebooted it with nextstate=DOWN"
        state.log("hold", node.name, record.hold, now)


def _set_drain(record: NodeRecord, drain: Drain) -> None:
    record.handling = replace(record.retest, drain=drain) if record.retest else drain


def _recount_soft_faults(state: ControllerState, name: str) -> None:
    """Work on a node stops services and mounts. So after the work, a soft fault must be found once more."""
    if health := state.health.get(name):
        most = state.settings.soft_repeats - 1
        failures = {check: min(count, most) for check, count in health.failures.items()}
        state.health[name] = replace(health, failures=failures)
