"""What the controller's service can be asked, and by whom."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.controller.loop import Controller
from gpufleet.controller.nodes.records import Lease
from gpufleet.errors import UserError
from gpufleet.protocol import munge
from gpufleet.protocol.reports import NodeReport, checked_finding, text

_LONGEST_LEASE_S = 24 * 3600
_PATIENCE_S = 15  # for one round; a client waits three times as long
_STATUS_PATIENCE_S = 3
_LOOKS_FOR_A_RESERVATION = 50  # 10 s or more, and Slurm takes about 5 to mark a new one's nodes
_NOT_RESERVED = "it is in no active reservation, so it would get users' jobs. Reserve it first."


def answer(controller: Controller, uid: int, request: Any, arguments: Any) -> dict[str, Any]:
    if request not in ("status", "job") and uid != munge.ROOT:
        raise UserError(f"only root may ask for that, and this is uid {uid}. Use sudo.")
    try:
        if request == "job":  # asks Slurm, so not under the lock
            return controller.jobs.facts_for(uid, **arguments).to_json()
        if request == "samples":
            controller.jobs.record_samples(**arguments)
            return {}
        with controller.lock:
            if request == "status":
                return _status(controller, uid, **arguments)
            return _FOR_ROOT[request](controller, **arguments)
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"the request is not understood ({error!r}). Run playbooks/health-service.yml.") from error


def _status(controller: Controller, uid: int, node: str | None) -> dict[str, Any]:
    """Evidence quotes the kernel log, which names other people's processes, so it is for root."""
    is_current = controller.catch_up(_STATUS_PATIENCE_S)
    overview = controller.overview()
    if not is_current and not overview.problem:
        overview = replace(overview, problem="Slurm is slow to answer, so its states may be out of date.")
    if node is None:
        return overview.to_json(with_evidence=uid == munge.ROOT)
    _require_known(controller, [node])
    document = replace(overview, nodes={node: overview.nodes[node]}).to_json(with_evidence=uid == munge.ROOT)
    history = controller.store.history(node, controller.state.unlogged)
    return {**document, "history": [event.to_json() for event in history]}


def _report(controller: Controller, **report: Any) -> dict[str, Any]:
    heard = NodeReport.from_json(report)
    controller.record_report(heard)
    controller.jobs.record_health(controller.state.health[heard.node])
    clearance = controller.state.record_of(heard.node).clearance
    return {"clearance": clearance and clearance.to_json()}


def _benchmark(controller: Controller, bad: Mapping[str, Any], passed: Sequence[str]) -> dict[str, Any]:
    findings = {name: checked_finding(entry) for name, entry in bad.items()}
    controller.record_benchmark(findings, [text(name) for name in passed])
    controller.catch_up(_PATIENCE_S)
    return {}


def _release(controller: Controller, nodes: Sequence[str], by: str, skip_benchmark: bool) -> dict[str, Any]:
    _require_known(controller, nodes)
    for name in nodes:
        controller.state.release(name, text(by), skip_benchmark, time.time())
    controller.save()
    controller.catch_up(_PATIENCE_S)
    return {name: _prospect(controller, name) for name in nodes}


def _new_hardware(controller: Controller, nodes: Sequence[str], by: str) -> dict[str, Any]:
    _require_known(controller, nodes)
    for name in nodes:
        controller.state.replace_hardware(name, text(by), time.time())
    controller.save()
    controller.catch_up(_PATIENCE_S)
    return {name: _prospect(controller, name) for name in nodes}


def _prospect(controller: Controller, name: str) -> str:
    settings, record, node = controller.state.settings, controller.state.record_of(name), controller.nodes.get(name)
    if record.benchmark:
        return "released, but it has yet to pass the benchmark. Run that, or add --skip-benchmark."
    if record.drain and not settings.drain:
        return "released, but gpufleet only observes (health_service_drain). Resume it with scontrol."
    if record.drain:
        return f"released. It returns after passing {settings.passes_to_resume} checks in a row."
    if node and node.is_out_of_service:
        return f"released, but its drain is not gpufleet's ({node.reason}). Resume it with scontrol."
    return "released, and in service."


def _borrow(controller: Controller, node: str, borrower: str, seconds: float) -> dict[str, Any]:
    if not 0 < seconds <= _LONGEST_LEASE_S:
        raise UserError(f"{node}: a lease of {seconds} s is not possible. Ask for {_LONGEST_LEASE_S} s at most.")
    for _ in range(_LOOKS_FOR_A_RESERVATION):
        if not controller.catch_up(_PATIENCE_S):
            raise UserError(f"{node}: cannot be lent, because Slurm does not answer. Try again later.")
        _require_known(controller, [node])
        objection = _objection_to_lending(controller, node, text(borrower))
        if objection != _NOT_RESERVED:
            break
    if objection:
        raise UserError(f"{node}: cannot be lent for a retest: {objection}")
    record = controller.state.records[node]
    record.lease = Lease(borrower, time.time() + seconds)
    controller.catch_up(_PATIENCE_S)
    if record.intent or controller.nodes[node].is_out_of_service:
        record.lease = record.lease and replace(record.lease, until=0)
        raise UserError(f"{node}: Slurm has not resumed it. {controller.problem or 'Try again later.'}")
    controller.save()
    return {}


def _objection_to_lending(controller: Controller, name: str, borrower: str) -> str:
    state, node = controller.state, controller.nodes.get(name)
    record = state.record_of(name)
    if not node or not record.drain:
        theirs = node and node.is_out_of_service and f"its drain is not gpufleet's ({node.reason}). Resume it first."
        return theirs or "it is not drained. Benchmark it as it is."
    if not state.settings.drain:
        return "gpufleet only observes. Set health_service_drain, or resume it with scontrol."
    if controller.store.problem:
        return controller.store.problem
    if node.is_rebooting:
        return "it is due to reboot, which resuming it would cancel. Wait until it is back."
    if record.lease and record.lease.borrower != borrower:
        return f"{record.lease.borrower} has it. Wait for that retest to end."
    if faults := state.health_faults(node, time.time()):
        return f"it fails its health check ({faults[0].summary}). Deal with that first."
    return "" if node.is_reserved else _NOT_RESERVED


def _give_back(controller: Controller, node: str, borrower: str) -> dict[str, Any]:
    record = controller.state.record_of(node)
    if record.lease and record.lease.borrower == borrower:
        record.lease = replace(record.lease, until=0)
        controller.save()
        controller.catch_up(_PATIENCE_S)
        if record.lease:
            raise UserError(f"{node}: not drained again yet, so keep its reservation. {controller.problem}".strip())
    return {}


def _require_known(controller: Controller, names: Sequence[str]) -> None:
    if unknown := set(names) - set(controller.overview().nodes):
        hint = controller.problem or "See the names in: gpufleet status"
        raise UserError(f"{fold(unknown)}: no such node. {hint}")


_FOR_ROOT: dict[str, Callable[..., dict[str, Any]]] = {
    "report": _report,
    "benchmark": _benchmark,
    "release": _release,
    "new-hardware": _new_hardware,
    "borrow": _borrow,
    "give-back": _give_back,
}
