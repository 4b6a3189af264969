"""Lend a node to a benchmark or a load test, which has reserved it. These are root's requests, made under the lock."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from gpufleet.common.convert import from_json
from gpufleet.controller.loop import ROUND_TIMEOUT_S, Controller
from gpufleet.controller.nodes import acceptance, attempts
from gpufleet.controller.nodes.acceptance import LoadTestResult
from gpufleet.controller.nodes.records import NodeRecord, Retest
from gpufleet.controller.nodes.repair_records import Outcome, RepairStep
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.controller.status import require_listed
from gpufleet.errors import UserError
from gpufleet.slurm.nodes import Node

_LONGEST_LOAN_S = 24 * 3600
_ROUNDS_FOR_A_RESERVATION = 50  # 10 s or more, and Slurm takes about 5 s to mark a new reservation's nodes
_NOT_RESERVED = "it is in no active reservation, so it would get users' jobs. Reserve it first."


def borrow(
    controller: Controller, node: str, borrower: str, seconds: float, accept: bool = False, named: bool = False
) -> dict[str, Any]:
    """`accept` is for a load test, and `named` for one that an admin has asked for. Asking again extends the loan."""
    if not 0 < seconds <= _LONGEST_LOAN_S:
        raise UserError(f"{node}: a retest of {seconds} s is not possible. Ask for {_LONGEST_LOAN_S} s at most.")
    state, accept = controller.state, from_json(bool, accept)
    for _ in range(_ROUNDS_FOR_A_RESERVATION):
        if not controller.wait_for_round(ROUND_TIMEOUT_S):
            raise UserError(f"{node}: cannot be retested, because Slurm does not answer. Try again later.")
        require_listed(state, [node], controller.problem)
        refusal = controller.store.problem or _why_not(state, node, from_json(str, borrower), accept, named)
        if refusal != _NOT_RESERVED:
            break
    if refusal:
        raise UserError(f"{node}: cannot be {'tested' if accept else 'retested'}: {refusal}")
    _lend(state, state.nodes[node], borrower, time.time() + seconds, accept)
    controller.wait_for_round(ROUND_TIMEOUT_S)
    if state.record_of(node).intent or state.nodes[node].is_out_of_service:
        _expire(controller, node, borrower)
        raise UserError(f"{node}: Slurm has not resumed it. {controller.problem or 'Try again later.'}")
    controller.save()
    return {}


def _lend(state: ControllerState, node: Node, borrower: str, until: float, is_load_test: bool) -> None:
    record = state.records[node.name]
    if record.retest:
        record.handling = replace(record.retest, until=until)
        return
    admins_reason = node.reason if node.is_out_of_service and not record.drain else ""
    record.handling = Retest(record.drain, borrower, until, is_load_test=is_load_test, admins_reason=admins_reason)
    if is_load_test:
        record.last_tester, record.repair = borrower, replace(record.repair, has_passed=False)
    if record.repair.step is RepairStep.TEST:
        attempts.mark_begun(record)
    if not node.is_out_of_service:
        state.log("lend", node.name, f"reserved for a load test by {borrower}", time.time())


def _why_not(state: ControllerState, name: str, borrower: str, is_load_test: bool, named: bool) -> str:
    record, node = state.record_of(name), state.nodes.get(name)
    loan, is_named = record.retest, is_load_test and named
    if not node or not (record.drain or is_named):
        theirs = node and node.is_out_of_service and f"its drain is not gpufleet's ({node.reason}). Resume it first."
        return theirs or "it is not drained. Benchmark it as it is."
    if not state.settings.drain and not is_named:
        return "gpufleet only observes. Set health_service_drain, or resume it with scontrol."
    if state.is_rebooting(node):
        return "it is due to reboot, and resuming it would cancel that. Wait until it is back."
    if loan and loan.campaign != borrower:
        return f"{loan.campaign} is retesting it. Wait for that to end."
    if faults := state.health_faults(node, time.time()):
        return f"it fails its health check ({faults[0].summary}). Fix that first."
    if problem := _why_not_in_repair(record, name, borrower, is_load_test, named):
        return problem
    if not loan and not record.drain and (problem := _why_not_named(record.intent is not None, node)):
        return problem
    return "" if node.is_reserved else _NOT_RESERVED


def _why_not_in_repair(record: NodeRecord, name: str, borrower: str, is_load_test: bool, named: bool) -> str:
    step = record.repair.step
    if record.repair.unkillable:
        return "a job has left a process that cannot be killed. Reboot it first."
    if step and not (step is RepairStep.TEST and is_load_test):
        return f"gpufleet is repairing it ({step.value}). Wait for that to end."
    if is_load_test and borrower == record.last_tester and not (record.retest and record.retest.until):
        return f"it was taken back during the test. See why: gpufleet status {name}"
    if is_load_test and not named and step is not RepairStep.TEST:
        return "gpufleet-controller has not asked for this test."
    return ""


def _why_not_named(is_changing: bool, node: Node) -> str:
    if is_changing:
        return "gpufleet is draining it. Try again."
    if node.reason.startswith(("rolling maintenance: ", "maintenance: being ")):
        return f"a playbook has drained it ({node.reason}). Finish that run first."
    if node.is_out_of_service and not (node.reason and node.has_registered):
        return f"Slurm shows it as {node.full_state}. Check its slurmd service."
    return ""


def take_test_result(controller: Controller, **fields: Any) -> dict[str, Any]:
    result = from_json(LoadTestResult, fields)
    if result.outcome is Outcome.RUNNING or (result.outcome is Outcome.FAILED and not result.finding):
        raise ValueError("the outcome must be passed, incomplete, or failed with a finding")
    require_listed(controller.state, [result.node], controller.problem)
    acceptance.record_result(controller.state, result, time.time())
    controller.save_and_ask_for_round()
    return {}


def give_back(controller: Controller, node: str, borrower: str) -> dict[str, Any]:
    """When it returns, the node is drained again or may take jobs, and its reservation can go."""
    if _expire(controller, node, borrower) or controller.state.record_of(node).failed_test:
        controller.wait_for_round(ROUND_TIMEOUT_S)
        record = controller.state.record_of(node)
        must_be_drained = record.failed_test and not record.drain and not record.waiting
        if record.retest or (must_be_drained and not controller.state.nodes[node].is_out_of_service):
            raise UserError(f"{node}: not drained again yet, so keep its reservation. {controller.problem}".strip())
    return {}


def _expire(controller: Controller, name: str, borrower: str) -> bool:
    """The next round then drains the node again, unless it has passed. False if it is not lent to this borrower."""
    record = controller.state.record_of(name)
    if not record.retest or record.retest.campaign != borrower:
        return False
    acceptance.end_loan(record, record.retest)
    controller.save()
    return True
