"""Follow each step of a repair from its start to its end. A step is saved before anybody is asked to carry it out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpufleet.controller.nodes.records import NodeRecord, has_jobs
from gpufleet.controller.nodes.repair_records import CURES, Attempt, Outcome, RepairStep, boot_id_in
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.findings import one_line
from gpufleet.protocol.reports import AgentTask, Order
from gpufleet.slurm.nodes import Node

_TASKS = {RepairStep.RESET_GPU: AgentTask.RESET_GPUS, RepairStep.COLLECT_EVIDENCE: AgentTask.COLLECT_EVIDENCE}
_BOOTS = (RepairStep.REBOOT, RepairStep.POWER_CYCLE)
_LONGEST_TEST_S = 24 * 3600  # only for a test that hangs, and still renews its loan
_JOBS_LEAVE_IN_S = 120  # after a hard fault, most jobs crash or are restarted
_SLURMD_STARTS_IN_S = 3600
_LONGEST_POLL_S = 10


def begin(state: ControllerState, name: str, step: RepairStep, why: str, now: float) -> Attempt:
    record, health = state.records[name], state.health.get(name)
    position = health.report.log_position if health else record.drain.log_position if record.drain else ""
    attempt = Attempt(step, now, boot_id_in(position))
    record.repair = replace(record.repair, attempts=(*record.repair.attempts, attempt), would_do="")
    if step in CURES:
        record.cures_at = [*recent_cures(state, name, now), now]
    record.owns_reboot |= step is RepairStep.REBOOT
    if step is RepairStep.TEST:
        record.owns_test, record.last_tester = True, ""
    state.log(step.value, name, why, now)
    return attempt


def recent_cures(state: ControllerState, name: str, now: float) -> list[float]:
    return [at for at in state.record_of(name).cures_at if now - at < state.settings.hold_window_days * 86400]


def mark_begun(record: NodeRecord) -> None:
    _update(record, has_begun=True)


def end(state: ControllerState, name: str, outcome: Outcome, detail: str, now: float) -> None:
    """End the running attempt."""
    record, detail = state.records[name], one_line(detail)
    step = record.repair.attempts[-1].step
    _update(record, outcome=outcome, ended_at=now, detail=detail)
    if step in CURES and outcome is Outcome.PASSED:
        record.failed_test = None  # only another test can show whether the cure has helped
    if step is RepairStep.TEST:
        state.log(f"test-{outcome.value}", name, detail, now)
    else:
        state.log("step-done" if outcome is Outcome.PASSED else "step-failed", name, f"{step.value}: {detail}", now)


def note_refusal(state: ControllerState, name: str, attempt: Attempt, error: str, now: float) -> None:
    """A request to Slurm that has failed may still take effect, so its attempt runs until the deadline."""
    record = state.record_of(name)
    if not record.repair.running or record.repair.running.at != attempt.at:
        return
    if attempt.step in (RepairStep.REBOOT, RepairStep.WAKE):
        _update(record, detail=one_line(error))
    else:
        end(state, name, Outcome.INCOMPLETE if attempt.step is RepairStep.TEST else Outcome.FAILED, error, now)


def order_for(state: ControllerState, name: str) -> Order | None:
    """It is withheld as soon as Slurm shows a job, a maintenance or somebody else's change."""
    record, node = state.record_of(name), state.nodes.get(name)
    attempt = record.repair.running
    if not attempt or attempt.step not in _TASKS or not node or not is_ours_and_empty(record, node):
        return None
    return Order(attempt.at, _TASKS[attempt.step]) if state.settings.repair else None


def is_in_repair(state: ControllerState, name: str) -> bool:
    """Its agent then reports and checks more often, so that no step waits for the next run of the checks."""
    record, node = state.record_of(name), state.nodes.get(name)
    is_moving = record.repair.running or not (record.hold or record.benchmark)
    return bool(
        state.settings.repair and record.drain and not record.retest and is_moving and node and not has_jobs(node)
    )


def is_ours_and_empty(record: NodeRecord, node: Node) -> bool:
    """A maintenance reserves a node that is drained already, and may be working on it."""
    is_ours = record.drain is not None and node.is_drained and node.is_out_for(record.drain.reason)
    return is_ours and not has_jobs(node) and "MAINTENANCE" not in node.flags


def observe_report(state: ControllerState, name: str, now: float) -> None:
    record, report = state.record_of(name), state.health[name].report
    attempt, result = record.repair.running, report.order_result
    if not attempt:
        return
    has_booted = boot_id_in(report.log_position) not in ("", attempt.boot_id)
    if attempt.step in _BOOTS and has_booted:
        end(state, name, Outcome.PASSED, "the node has booted", now)
    elif attempt.step in _TASKS and result and result.order_at == attempt.at:
        if result.succeeded and attempt.step is not RepairStep.RESET_GPU:
            record.repair = replace(record.repair, archives=(*record.repair.archives, one_line(result.detail)))
        end(state, name, Outcome.PASSED if result.succeeded else Outcome.FAILED, result.detail, now)


def observe_attempt(state: ControllerState, node: Node, now: float) -> None:
    record = state.records[node.name]
    _observe_reboot(record, node, now)
    attempt = record.repair.running
    if not attempt:
        return
    is_testing = attempt.step is RepairStep.TEST and attempt.has_begun
    limit_s = _LONGEST_TEST_S if is_testing else state.settings.repair_deadline_s
    # However long the service was stopped, it must still get the time to switch the node on.
    since = max(attempt.at, state.started_at) if attempt.is_unfinished_cycle else attempt.at
    if attempt.step is RepairStep.WAKE and not (node.is_powered_down or node.is_waking):
        end(state, node.name, Outcome.PASSED, "the node is awake", now)
    elif not state.settings.repair:
        end(state, node.name, Outcome.INCOMPLETE, "health_service_repair was turned off", now)
    elif attempt.step is RepairStep.REBOOT and "REBOOT_REQUESTED" in node.flags and not is_ours_and_empty(record, node):
        end(state, node.name, Outcome.INCOMPLETE, "the node has a job, or is in maintenance", now)
    elif abs(now - since) > limit_s:
        never_began = attempt.step in (*_BOOTS, RepairStep.TEST) and not attempt.has_begun
        outcome = Outcome.INCOMPLETE if never_began or is_testing else Outcome.FAILED
        detail = f"it did not {'start' if never_began else 'end'} in {limit_s} s"
        end(state, node.name, outcome, ": ".join(filter(None, [detail, attempt.detail])), now)


def _observe_reboot(record: NodeRecord, node: Node, now: float) -> None:
    if record.repair.step is RepairStep.REBOOT:
        if "REBOOT_ISSUED" in node.flags:
            mark_begun(record)
    elif not node.is_rebooting:
        record.owns_reboot = False
        if node.is_drained:
            record.repair = replace(record.repair, others_reboot_at=0)
    elif record.drain and not record.owns_reboot and not record.repair.others_reboot_at:
        record.repair = replace(record.repair, others_reboot_at=now - _LONGEST_POLL_S, has_passed=False)


def has_reboot_to_cancel(record: NodeRecord, node: Node) -> bool:
    """Slurm keeps a waiting reboot when an admin changes the reason, or undrains the node."""
    return record.owns_reboot and "REBOOT_REQUESTED" in node.flags and record.repair.step is not RepairStep.REBOOT


def awaits_slurm(state: ControllerState, now: float) -> bool:
    """Whether a node's next step waits for a change that Slurm will show soon."""
    for name, record in state.records.items():
        if state.is_new(name) and not record.drain and now - record.new_since < _SLURMD_STARTS_IN_S:
            return True
        times = [*record.drained_at, *(attempt.ended_at for attempt in record.repair.attempts)]
        is_recent = now - max(times, default=0) < _JOBS_LEAVE_IN_S
        is_moving = is_recent or record.repair.running or record.repair.others_reboot_at
        if state.settings.repair and record.drain and is_moving:
            return True
    return False


def _update(record: NodeRecord, **changes: Any) -> None:
    *earlier, last = record.repair.attempts
    record.repair = replace(record.repair, attempts=(*earlier, replace(last, **changes)))
