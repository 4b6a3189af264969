"""Answer the requests that reach gpufleet-controller. Any user may ask those in _FOR_ALL. Others need root."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from gpufleet.common.convert import from_json, to_json
from gpufleet.containers import pyxis_nodes
from gpufleet.controller import loans
from gpufleet.controller import progress_requests as progress
from gpufleet.controller.loop import ROUND_TIMEOUT_S, Controller
from gpufleet.controller.nodes import acceptance, attempts
from gpufleet.controller.status import require_listed
from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.wire import ROOT_UID

_FOR_ALL = ("status", "job", "summary")
_STATUS_TIMEOUT_S = 3
_REUSE_ROUND_S = 2


def answer(controller: Controller, uid: int, request: Any, arguments: Any) -> dict[str, Any]:
    if request not in _FOR_ALL and uid != ROOT_UID:
        raise UserError(f"only root may ask for that, and this is uid {uid}. Use sudo.")
    try:
        # These read files or ask Slurm, which must not happen under the lock.
        if request == "status":
            return _status(controller, uid == ROOT_UID, **arguments)
        if request == "job":
            return dict(to_json(controller.jobs.facts_for(uid, **arguments)))
        if request == "summary":
            return controller.summaries.answer(uid, **arguments)
        if request == "samples":
            samples = controller.jobs.record_samples(**arguments)
            controller.recorder.note_samples(arguments["node"], samples, arguments["has_strays"], time.time())
            progress.record_samples(controller.progress, arguments["node"], arguments["jobs"])
            return {}
        if request == "progress":
            return progress.answer(controller.progress, arguments)
        with controller.lock:
            return _FOR_ROOT[request](controller, **arguments)
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"the request is not understood ({error!r}). Run playbooks/health-service.yml.") from error


def _status(controller: Controller, is_root: bool, node: str | None) -> dict[str, Any]:
    """Root gets a new round, to see its own `scontrol update` at once. Other users must not keep slurmctld busy."""
    with controller.lock:
        asked_at = time.time()
        may_reuse = not is_root and abs(asked_at - controller.round_ended_at) < _REUSE_ROUND_S
        # A round that drains hundreds of nodes is long, but it reads Slurm again and again.
        is_current = may_reuse or controller.wait_for_round(_STATUS_TIMEOUT_S) or controller.slurm_read_at > asked_at
    with nullcontext() if is_root else controller.users_turns.taken():
        return _status_as_json(controller, is_root, node, is_current)


def _status_as_json(controller: Controller, is_root: bool, node: str | None, is_current: bool) -> dict[str, Any]:
    with controller.lock:
        names = None if node is None else require_listed(controller.state, [node], controller.problem)
        status, unlogged = controller.status(names), list(controller.state.unlogged)
    if not is_current and not status.problem:
        status = replace(status, problem="Slurm is slow to answer, so its states may be out of date.")
    if node is None:
        warning = controller.standby_warning() or controller.slurmdbd.warning
        status = replace(status, warning=warning, power_policy=controller.power_policy)
        return status.to_json(with_evidence=is_root)
    return {**status.to_json(with_evidence=is_root), "history": to_json(controller.store.history(node, unlogged))}


def _report(controller: Controller, **fields: Any) -> dict[str, Any]:
    report = pyxis_nodes.judged(from_json(NodeReport, fields))
    controller.record_report(report)
    progress.record_jobs_on(controller.progress, report)
    controller.jobs.record_health(controller.state.health[report.node])
    return {
        "clearance": to_json(controller.state.record_of(report.node).clearance),
        "order": to_json(attempts.order_for(controller.state, report.node)),
        "in_repair": attempts.is_in_repair(controller.state, report.node),
    }


def _benchmark(controller: Controller, bad: Any, passed: Any) -> dict[str, Any]:
    controller.record_benchmark(from_json(dict[str, Finding], bad), from_json(list[str], passed))
    controller.wait_for_round(ROUND_TIMEOUT_S)
    return {}


def _release(controller: Controller, nodes: Sequence[str], by: str, skip_benchmark: bool) -> dict[str, Any]:
    for name in require_listed(controller.state, nodes, controller.problem):
        controller.state.release(name, from_json(str, by), skip_benchmark, time.time())
    return _apply_releases(controller, nodes)


def _new_hardware(controller: Controller, nodes: Sequence[str], by: str) -> dict[str, Any]:
    for name in require_listed(controller.state, nodes, controller.problem):
        controller.state.replace_hardware(name, from_json(str, by), time.time())
    return _apply_releases(controller, nodes)


def _new_nodes(controller: Controller, nodes: Any) -> dict[str, Any]:
    """Ask again until `waiting` is empty, and only then start slurmd. `waiting` includes nodes that Slurm lacks."""
    state, names = controller.state, from_json(list[str], nodes)
    if not state.settings.accept_new_nodes:
        raise UserError("health_service_accept_new_nodes is off on the controller. Run playbooks/health-service.yml.")
    if not controller.wait_for_round(ROUND_TIMEOUT_S) or not state.nodes:
        raise UserError(f"new nodes cannot be kept from jobs now. {controller.problem or 'Slurm does not answer.'}")
    new = [name for name in names if acceptance.announce(state, name, time.time())]
    controller.save()
    controller.wait_for_round(ROUND_TIMEOUT_S)
    drained = [name for name in new if name in state.nodes and state.nodes[name].is_drained]
    return {"drained": drained, "waiting": [name for name in new if name not in drained]}


def _apply_releases(controller: Controller, names: Sequence[str]) -> dict[str, Any]:
    controller.save()
    controller.wait_for_round(ROUND_TIMEOUT_S)
    return {name: _what_happens_next(controller, name) for name in names}


def _what_happens_next(controller: Controller, name: str) -> str:
    state = controller.state
    record, node = state.record_of(name), state.nodes.get(name)
    if record.benchmark:
        return "released, but it must still pass the benchmark. Run that, or add --skip-benchmark."
    if state.is_new(name) and not state.settings.repair:
        return f"released, but it must still pass a load test. Run: gpufleet accept {name}"
    if record.drain and state.settings.repair:
        return "released. It returns after passing its checks and a load test."
    if record.drain and not state.settings.drain:
        return "released, but gpufleet only observes (health_service_drain). Resume it with scontrol."
    if record.drain:
        return f"released. It returns after passing {state.settings.passes_to_resume} checks in a row."
    if node and node.is_out_of_service:
        return f"released, but its drain is not gpufleet's ({node.reason}). Resume it with scontrol."
    return "released, and in service."


_FOR_ROOT: dict[str, Callable[..., dict[str, Any]]] = {
    "report": _report,
    "benchmark": _benchmark,
    "release": _release,
    "new-hardware": _new_hardware,
    "new-nodes": _new_nodes,
    "borrow": loans.borrow,
    "test-result": loans.take_test_result,
    "give-back": loans.give_back,
}
