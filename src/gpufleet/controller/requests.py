"""Answer the requests that reach gpufleet-controller. Any user may ask `status` and `job`. The others need root."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.hostlist import fold
from gpufleet.controller.loop import Controller
from gpufleet.controller.nodes.records import Retest
from gpufleet.controller.status import is_listed
from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.wire import ROOT_UID

_ROUND_TIMEOUT_S = 15  # a client waits three times as long
_STATUS_TIMEOUT_S = 3
_REUSE_ROUND_S = 2
_LONGEST_RETEST_S = 24 * 3600
_ROUNDS_FOR_A_RESERVATION = 50  # 10 s or more, and Slurm takes about 5 s to mark a new reservation's nodes
_NOT_RESERVED = "it is in no active reservation, so it would get users' jobs. Reserve it first."


def answer(controller: Controller, uid: int, request: Any, arguments: Any) -> dict[str, Any]:
    if request not in ("status", "job") and uid != ROOT_UID:
        raise UserError(f"only root may ask for that, and this is uid {uid}. Use sudo.")
    try:
        # These three read files or ask Slurm, which must not happen under the lock.
        if request == "status":
            return _status(controller, uid == ROOT_UID, **arguments)
        if request == "job":
            return dict(to_json(controller.jobs.facts_for(uid, **arguments)))
        if request == "samples":
            controller.jobs.record_samples(**arguments)
            return {}
        with controller.lock:
            return _FOR_ROOT[request](controller, **arguments)
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"the request is not understood ({error!r}). Run playbooks/health-service.yml.") from error


def _status(controller: Controller, is_root: bool, node: str | None) -> dict[str, Any]:
    """Root gets a new round, to see its own `scontrol update` at once. Other users must not keep slurmctld busy."""
    with controller.lock:
        may_reuse = not is_root and abs(time.time() - controller.round_ended_at) < _REUSE_ROUND_S
        is_current = may_reuse or controller.wait_for_round(_STATUS_TIMEOUT_S)
        names = None if node is None else _known(controller, [node])
        status, unlogged = controller.status(names), list(controller.state.unlogged)
    if not is_current and not status.problem:
        status = replace(status, problem="Slurm is slow to answer, so its states may be out of date.")
    if node is None:
        return replace(status, warning=controller.slurmdbd.warning).to_json(with_evidence=is_root)
    return {**status.to_json(with_evidence=is_root), "history": to_json(controller.store.history(node, unlogged))}


def _report(controller: Controller, **fields: Any) -> dict[str, Any]:
    report = from_json(NodeReport, fields)
    controller.record_report(report)
    controller.jobs.record_health(controller.state.health[report.node])
    return {"clearance": to_json(controller.state.record_of(report.node).clearance)}


def _benchmark(controller: Controller, bad: Any, passed: Any) -> dict[str, Any]:
    controller.record_benchmark(from_json(dict[str, Finding], bad), from_json(list[str], passed))
    controller.wait_for_round(_ROUND_TIMEOUT_S)
    return {}


def _release(controller: Controller, nodes: Sequence[str], by: str, skip_benchmark: bool) -> dict[str, Any]:
    for name in _known(controller, nodes):
        controller.state.release(name, from_json(str, by), skip_benchmark, time.time())
    return _apply_releases(controller, nodes)


def _new_hardware(controller: Controller, nodes: Sequence[str], by: str) -> dict[str, Any]:
    for name in _known(controller, nodes):
        controller.state.replace_hardware(name, from_json(str, by), time.time())
    return _apply_releases(controller, nodes)


def _apply_releases(controller: Controller, names: Sequence[str]) -> dict[str, Any]:
    controller.save()
    controller.wait_for_round(_ROUND_TIMEOUT_S)
    return {name: _what_happens_next(controller, name) for name in names}


def _what_happens_next(controller: Controller, name: str) -> str:
    state = controller.state
    record, node = state.record_of(name), state.nodes.get(name)
    if record.benchmark:
        return "released, but it must still pass the benchmark. Run that, or add --skip-benchmark."
    if record.drain and not state.settings.drain:
        return "released, but gpufleet only observes (health_service_drain). Resume it with scontrol."
    if record.drain:
        return f"released. It returns after passing {state.settings.passes_to_resume} checks in a row."
    if node and node.is_out_of_service:
        return f"released, but its drain is not gpufleet's ({node.reason}). Resume it with scontrol."
    return "released, and in service."


def _start_retest(controller: Controller, node: str, borrower: str, seconds: float) -> dict[str, Any]:
    if not 0 < seconds <= _LONGEST_RETEST_S:
        raise UserError(f"{node}: a retest of {seconds} s is not possible. Ask for {_LONGEST_RETEST_S} s at most.")
    for _ in range(_ROUNDS_FOR_A_RESERVATION):
        if not controller.wait_for_round(_ROUND_TIMEOUT_S):
            raise UserError(f"{node}: cannot be retested, because Slurm does not answer. Try again later.")
        _known(controller, [node])
        refusal = _why_no_retest(controller, node, from_json(str, borrower))
        if refusal != _NOT_RESERVED:
            break
    state, drain = controller.state, controller.state.record_of(node).drain
    if refusal or not drain:
        raise UserError(f"{node}: cannot be retested: {refusal}")
    state.records[node].handling = Retest(drain, borrower, time.time() + seconds)
    controller.wait_for_round(_ROUND_TIMEOUT_S)
    if state.record_of(node).intent or state.nodes[node].is_out_of_service:
        _expire_retest(controller, node, borrower)
        raise UserError(f"{node}: Slurm has not resumed it. {controller.problem or 'Try again later.'}")
    controller.save()
    return {}


def _why_no_retest(controller: Controller, name: str, campaign: str) -> str:
    state = controller.state
    record, node = state.record_of(name), state.nodes.get(name)
    if not node or not record.drain:
        theirs = node and node.is_out_of_service and f"its drain is not gpufleet's ({node.reason}). Resume it first."
        return theirs or "it is not drained. Benchmark it as it is."
    if not state.settings.drain:
        return "gpufleet only observes. Set health_service_drain, or resume it with scontrol."
    if controller.store.problem:
        return controller.store.problem
    if node.is_rebooting:
        return "it is due to reboot, and resuming it would cancel that. Wait until it is back."
    if record.retest and record.retest.campaign != campaign:
        return f"{record.retest.campaign} is retesting it. Wait for that to end."
    if faults := state.health_faults(node, time.time()):
        return f"it fails its health check ({faults[0].summary}). Fix that first."
    return "" if node.is_reserved else _NOT_RESERVED


def _end_retest(controller: Controller, node: str, borrower: str) -> dict[str, Any]:
    if _expire_retest(controller, node, borrower):
        controller.wait_for_round(_ROUND_TIMEOUT_S)
        if controller.state.record_of(node).retest:
            raise UserError(f"{node}: not drained again yet, so keep its reservation. {controller.problem}".strip())
    return {}


def _expire_retest(controller: Controller, name: str, campaign: str) -> bool:
    """The next round then drains the node again, unless it has passed. False if the campaign is not retesting it."""
    record = controller.state.record_of(name)
    if not record.retest or record.retest.campaign != campaign:
        return False
    record.handling = replace(record.retest, until=0)
    controller.save()
    return True


def _known(controller: Controller, names: Sequence[str]) -> Sequence[str]:
    if unknown := {name for name in names if not is_listed(controller.state, name)}:
        raise UserError(f"{fold(unknown)}: no such node. {controller.problem or 'See the names in: gpufleet status'}")
    return names


_FOR_ROOT: dict[str, Callable[..., dict[str, Any]]] = {
    "report": _report,
    "benchmark": _benchmark,
    "release": _release,
    "new-hardware": _new_hardware,
    "borrow": _start_retest,
    "give-back": _end_retest,
}
