"""Take in the result of a load test, and know which nodes are new. An admin may name any node for such a test."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpufleet.bench.acceptance.results import BETWEEN, NO_PARTNER
from gpufleet.controller.nodes import attempts
from gpufleet.controller.nodes.phases import NodePhase
from gpufleet.controller.nodes.records import NodeRecord, Retest, has_jobs, is_resumed
from gpufleet.controller.nodes.repair_records import Outcome, Repair, RepairStep
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.findings import Finding, Status, one_line
from gpufleet.slurm.nodes import Node

KEPT_HOLD = "an admin has asked to keep it drained"

# Soft, so that the cap applies: one killed command must not drain all the nodes that it was testing.
_DIED = Finding("load-test", Status.FAIL, "The load test ended without a result", soft=True)
_KEPT = Finding("keep-drained", Status.WARN, "Passed its load test, and is kept drained")


@dataclass(frozen=True)
class LoadTestResult:
    node: str
    borrower: str
    outcome: Outcome
    finding: Finding | None
    named: bool  # an admin has run `gpufleet accept`
    keep_drained: bool
    report: str


def hold_for(finding: Finding) -> str:
    """The hold after a test that an admin has asked for."""
    holds = {_KEPT: KEPT_HOLD, _DIED: "its load test ended without a result"}
    return holds.get(finding, "it has failed a load test")


def record_result(state: ControllerState, result: LoadTestResult, now: float) -> None:
    """The policy then resumes the node or drains it again, once the test gives it back."""
    record = state.records[result.node]
    loan = record.retest if record.retest and record.retest.campaign == result.borrower else None
    outcome, summary = result.outcome, result.finding.summary if result.finding else ""
    if outcome is Outcome.PASSED and not (loan and state.retest_may_run(state.nodes[result.node], now)):
        outcome, summary = Outcome.INCOMPLETE, "It passed, but the node was taken back before its end"
    is_in_doubt = any(attempt.detail.startswith(BETWEEN) for attempt in record.repair.attempts)
    if outcome is Outcome.PASSED and result.finding == NO_PARTNER and is_in_doubt and not result.named:
        outcome, summary = Outcome.INCOMPLETE, "An earlier test left its network in doubt, and now no partner was idle"
    if outcome is Outcome.PASSED:
        _record_pass(record, result, now)
    elif outcome is Outcome.FAILED and (record.drain or (loan and not loan.admins_reason)):
        record.failed_test = result.finding and replace(result.finding, status=Status.FAIL, soft=False)
        record.repair = replace(record.repair, has_passed=False)
    if loan:
        record.handling = replace(record.retest or loan, until=0)
    detail = one_line("; ".join(filter(None, [summary, result.report and f"report: {result.report}"])))
    if record.repair.step is RepairStep.TEST and (loan or not result.named):
        attempts.end(state, result.node, outcome, detail, now)
    else:
        state.log(f"test-{outcome.value}", result.node, detail, now)
    if result.named and record.drain and not record.hold and outcome is not Outcome.INCOMPLETE:
        finding = _KEPT if outcome is Outcome.PASSED and result.keep_drained else record.failed_test
        if finding:
            record.hold = hold_for(finding)
            state.log("hold", result.node, record.hold, now)


def _record_pass(record: NodeRecord, result: LoadTestResult, now: float) -> None:
    was_in_service = record.retest and not record.drain and not record.retest.admins_reason
    record.failed_test = _KEPT if result.keep_drained and was_in_service else None
    record.hold, record.new_since = "", 0
    record.repair = replace(record.repair, has_passed=not result.keep_drained)
    # Like a release, an admin's test ends the alerts for a `suspect` verdict and for a slow link.
    if result.named and not record.benchmark:
        record.benchmark_skipped_at = now


def observe_named_node(state: ControllerState, loan: Retest, node: Node, now: float) -> None:
    """For a node that was in service, or in an admin's own drain. The policy puts that drain back."""
    record = state.records[node.name]
    was_lent = record.logged_phase is NodePhase.TESTING
    has_crashed = not is_resumed(node) and node.is_taken_out_by_slurm and not node.is_out_for(loan.admins_reason)
    if loan.admins_reason and has_crashed:
        record.handling = replace(loan, until=0)
    elif not is_resumed(node):
        if was_lent or not node.is_out_for(loan.admins_reason) or not state.retest_may_run(node, now):
            record.handling, record.repair = None, Repair()
            if was_lent:
                state.log("taken-over", node.name, f"the reason is now: {node.reason}", now)
    elif not loan.admins_reason and not state.retest_may_run(node, now):
        if not state.health_faults(node, now):
            end_loan(record, loan)
        record.handling, record.repair = None, Repair()
        state.log("resume", node.name, "its load test is over", now)


def end_loan(record: NodeRecord, loan: Retest) -> None:
    """A result ends a loan too. So if a node in service is still lent here, its test has died."""
    if loan.until and not loan.drain and not loan.admins_reason:
        record.failed_test = _DIED
    record.handling = replace(loan, until=0)


def announce(state: ControllerState, name: str, now: float) -> bool:
    """Mark a node as new. False for one that serves already, which a wrong list must not take out."""
    node = state.nodes.get(name)
    if not state.is_new(name):
        if node and (has_jobs(node) or (node.booted_at and node.is_usable)):
            return False
        state.records[name].new_since = now
        state.log("new-node", name, "it gets no job until it has passed a load test", now)
    return True
