"""Choose the next step of a drained node's repair: the mildest cure that is untried, then a load test, or a hold."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpufleet.common.words import counted
from gpufleet.controller.nodes import attempts
from gpufleet.controller.nodes.acceptance import KEPT_HOLD
from gpufleet.controller.nodes.reasons import LOST_NODE
from gpufleet.controller.nodes.records import Drain, NodeRecord, has_jobs
from gpufleet.controller.nodes.repair_records import CURES, Outcome, Repair, RepairStep
from gpufleet.controller.nodes.state import REPAIR_HOLD, ControllerState
from gpufleet.findings import Action, Finding, worst_first
from gpufleet.slurm.nodes import Node

_FIRST_CURE = {Action.RESET_GPU: RepairStep.RESET_GPU, Action.REBOOT: RepairStep.REBOOT}
_REQUESTS_OF_A_CURE = 2
_INCOMPLETE_TESTS = 3
_WAKES = 5
_TEST_RETRY_S = 60
_TESTS_AT_ONCE = 16  # each is a process on the controller, and takes partners from the users


@dataclass(frozen=True)
class Move:
    step: RepairStep
    why: str


@dataclass(frozen=True)
class GiveUp:
    hold: str
    cause: Finding


def next_move(state: ControllerState, node: Node, has_bmc: bool, now: float) -> Move | GiveUp | None:
    """None while there is nothing to do, or something to wait for. It changes nothing."""
    record = state.record_of(node.name)
    is_busy = record.retest or record.intent or record.repair.running or record.owns_test or state.is_rebooting(node)
    if not record.drain or is_busy or node.is_waking or not attempts.is_ours_and_empty(record, node):
        return None
    if record.hold:
        return _for_held_node(state, record, node, now)
    move = _wanted(state, record, record.drain, node, has_bmc, now)
    if not isinstance(move, Move):
        return move
    if move.step is RepairStep.REBOOT and node.is_powered_down:  # Slurm would skip the reboot, and say nothing
        return _wake(record.repair, record.drain, node)
    return move if _has_room(state, move.step) else None


def _wanted(
    state: ControllerState, record: NodeRecord, drain: Drain, node: Node, has_bmc: bool, now: float
) -> Move | GiveUp | None:
    report = state.health.get(node.name)
    if not report or state.is_stale(report, now):
        return _for_silent_node(state, record, drain, node, has_bmc, now)
    health = state.trusted_health(node, now)
    if not health:
        return None
    faults = worst_first(fault for fault in state.faults(node, now) if fault is not record.benchmark)
    if faults:
        fault = faults[0]
        if fault.action in _FIRST_CURE:
            return _cure(state, node, fault, has_bmc, is_silent=False, now=now)
        if record.failed_test:  # no check will ever show that this has gone
            is_broken = record.failed_test.action is Action.REPAIR
            return GiveUp(REPAIR_HOLD if is_broken else "it has failed a load test", record.failed_test)
        return None  # a full disk or a missing mount: a reboot would not help, and the checks show when it has gone
    if record.benchmark or record.repair.has_passed:
        return None
    if health.passes and state.is_reachable(node):
        return _test(record.repair, drain, now) if health.passes >= state.settings.passes_to_resume else None
    return _give_up_if_overdue(state, node, drain, now)


def _cure(
    state: ControllerState, node: Node, fault: Finding, has_bmc: bool, is_silent: bool, now: float
) -> Move | GiveUp:
    repair, settings = state.record_of(node.name).repair, state.settings
    is_possible = {
        RepairStep.RESET_GPU: not is_silent,
        RepairStep.REBOOT: "NOT_RESPONDING" not in node.flags and not node.is_rebooting,
        RepairStep.POWER_CYCLE: has_bmc,
    }
    ladder = CURES[CURES.index(_FIRST_CURE[fault.action]) :]
    step = next((step for step in ladder if is_possible[step] and _is_untried(repair, step)), None)
    needs_repair = replace(fault, action=Action.REPAIR)
    if not step:
        tried = ", ".join(dict.fromkeys(attempt.step.value for attempt in repair.attempts if attempt.step in CURES))
        return GiveUp(
            f"no repair has helped ({tried})" if tried else "it does not answer, and has no BMC", needs_repair
        )
    if (count := len(attempts.recent_cures(state, node.name, now))) >= settings.repair_attempts:
        return GiveUp(f"{counted(count, 'repair attempt')} in {settings.hold_window_days} days", needs_repair)
    if step is not RepairStep.RESET_GPU and not is_silent and not repair.outcomes_of(RepairStep.COLLECT_EVIDENCE):
        return Move(RepairStep.COLLECT_EVIDENCE, f"before the {step.value}, for: {fault.summary}")
    return Move(step, fault.summary)


def _is_untried(repair: Repair, step: RepairStep) -> bool:
    """A reboot or a power cycle that has never begun is requested once more."""
    outcomes = repair.outcomes_of(step)
    return len(outcomes) < _REQUESTS_OF_A_CURE and all(outcome is Outcome.INCOMPLETE for outcome in outcomes)


def _for_silent_node(
    state: ControllerState, record: NodeRecord, drain: Drain, node: Node, has_bmc: bool, now: float
) -> Move | GiveUp | None:
    """A stopped agent alone is no reason for a reboot. Slurm must have lost it too, or a cure must have failed."""
    if now - state.started_at < state.settings.stale_after_s:
        return None  # its first report may still come
    if drain.cause == LOST_NODE:  # it is never switched on: a person may have switched it off, and opened it
        return _give_up_if_overdue(state, node, drain, now)
    if node.is_powered_down and not record.benchmark:
        return _wake(record.repair, drain, node)
    cures = [attempt for attempt in record.repair.attempts if attempt.step in CURES]
    is_lost = "NOT_RESPONDING" in node.flags or (cures and cures[-1].outcome is not Outcome.PASSED)
    if is_lost and drain.cause.action in _FIRST_CURE:
        return _cure(state, node, drain.cause, has_bmc, is_silent=True, now=now)
    return _give_up_if_overdue(state, node, drain, now)


def _give_up_if_overdue(state: ControllerState, node: Node, drain: Drain, now: float) -> GiveUp | None:
    """The node neither passes nor shows a fault. For example, it is silent, or its checks are `unknown`."""
    record = state.record_of(node.name)
    if record.repair.attempts:
        last = record.repair.attempts[-1]
        since = last.ended_at
        move = GiveUp(f"it is not healthy after the {last.step.value}", replace(drain.cause, action=Action.REPAIR))
    elif drain.cause == LOST_NODE:
        since, move = max([node.booted_at, *record.drained_at]), GiveUp("it has not come back", drain.cause)
    else:
        return None
    return move if now - max(since, state.started_at) > state.settings.repair_deadline_s else None


def _wake(repair: Repair, drain: Drain, node: Node) -> Move | GiveUp | None:
    outcomes = repair.outcomes_of(RepairStep.WAKE)
    if Outcome.FAILED in outcomes or len(outcomes) >= _WAKES:
        return GiveUp("it does not wake, or does not stay awake", drain.cause)
    return None if "POWERING_DOWN" in node.flags else Move(RepairStep.WAKE, "power saving has put it to sleep")


def _test(repair: Repair, drain: Drain, now: float) -> Move | GiveUp | None:
    tests = [attempt for attempt in repair.attempts if attempt.step is RepairStep.TEST]
    incomplete = [attempt for attempt in tests if attempt.outcome is Outcome.INCOMPLETE]
    if len(incomplete) >= _INCOMPLETE_TESTS:
        hold = f"{len(incomplete)} load tests gave no result. The last: {incomplete[-1].detail}"
        return GiveUp(hold, replace(drain.cause, action=Action.NONE))
    if incomplete and abs(now - incomplete[-1].ended_at) < _TEST_RETRY_S:
        return None
    return Move(RepairStep.TEST, "it passes its checks")


def _for_held_node(state: ControllerState, record: NodeRecord, node: Node, now: float) -> Move | None:
    """The vendor's archive should be ready before a person comes. A node that has passed its test needs none."""
    done = record.repair.attempts
    if (done and done[-1].step is RepairStep.COLLECT_EVIDENCE) or record.hold == KEPT_HOLD:
        return None
    return Move(RepairStep.COLLECT_EVIDENCE, "for the vendor") if state.trusted_health(node, now) else None


def _has_room(state: ControllerState, step: RepairStep) -> bool:
    """A fault that many nodes share must not reboot them all at once."""
    running = [record.repair.step for record in state.records.values()]
    if step in CURES:
        return sum(each in CURES for each in running) < state.settings.repairs_at_once
    return step is not RepairStep.TEST or running.count(step) < _TESTS_AT_ONCE


def give_up(state: ControllerState, name: str, move: GiveUp, now: float) -> None:
    """The policy then writes the new cause into the reason."""
    record = state.records[name]
    if record.drain:
        record.handling, record.hold = replace(record.drain, cause=move.cause), move.hold
        state.log("hold", name, move.hold, now)


def log_what_would_be_done(state: ControllerState, node: Node, now: float) -> bool:
    """While repairs are off: once for each drain, when the node is empty. True if it has logged."""
    record = state.record_of(node.name)
    cure = _FIRST_CURE.get(record.drain.cause.action) if record.drain else None
    if not cure or record.hold or record.repair.would_do or has_jobs(node):
        return False
    record.repair = replace(record.repair, would_do=f"{cure.value}, then a load test")
    state.log("would-repair", node.name, record.repair.would_do, now)
    return True
