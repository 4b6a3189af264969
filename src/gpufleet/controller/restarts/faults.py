"""Decide which findings can touch jobs, and which job each touches."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gpufleet.common.grouping import grouped
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.controller.restarts.queue import REQUEUED, Run
from gpufleet.controller.restarts.records import NodeFault, Reach
from gpufleet.findings import Action, Finding
from gpufleet.protocol.reports import NodeHealth
from gpufleet.slurm.nodes import Node

_CLOCKS_DIFFER_S = 5
_CHECKS_TAKE_S = 30
_CRASH_TAKES_S = 120
_TIMEOUT_TAKES_S = 900  # PyTorch waits 600 s for a collective
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}(?![0-9a-f])")
_ABOUT_GPUS = re.compile(r"GPU|NVSwitch|NVLink|NVIDIA|nvidia-smi|DCGM")
_SOFT_BUT_FATAL = ("ports", "link-flap", "nvlink", "nvidia-smi", "gpu-state")  # heat, say, only slows a job down
_MAY_BE_A_CHANGE = ("memory", "gpu-count", "nvidia-smi")  # a new profile or driver package fails these on healthy nodes
# The GPU needs a reset or a repair before its next job, but goes on calculating correctly.
_STILL_WORKS = re.compile(r"corrupt InfoROM|\bpending$|\bretired\b")
_ASKS_TO_DRAIN = re.compile(r"Drain and Reset\)?$")  # the driver's recovery action, in the newest evidence


def current_faults(state: ControllerState, now: float) -> list[NodeFault]:
    """While a node's reports are missing, its earlier faults still count, unless it was rebooted or released."""
    faults: list[NodeFault] = []
    known = grouped((fault.node, fault) for fault in state.restarts.faults)
    troubled = {*known, *(name for name, health in state.health.items() if health.failures)}
    for name, node in ((name, node) for name, node in state.nodes.items() if name in troubled):
        earlier = known.get(name, [])
        if health := state.trusted_health(node, now):
            findings = filter(_can_break_jobs, state.health_faults(node, now))
            faults += _faults_of(name, list(findings), health, earlier, state, now)
        elif not state.record_of(name).clearance:
            faults += (fault for fault in earlier if fault.at >= node.booted_at)
    return faults


def faults_that_hit(run: Run, faults: Iterable[NodeFault], nodes: Mapping[str, Node]) -> list[NodeFault]:
    hosts = set(run.hosts)
    hits = [fault for fault in faults if fault.node in hosts and _hits(fault, run, nodes[fault.node])]
    return hits or _node_failure(run, nodes)


def _can_break_jobs(finding: Finding) -> bool:
    return finding.action.weight >= Action.RESET_GPU.weight and (not finding.soft or finding.check in _SOFT_BUT_FATAL)


def _faults_of(
    node: str,
    findings: list[Finding],
    health: NodeHealth,
    earlier: Sequence[NodeFault],
    state: ControllerState,
    now: float,
) -> list[NodeFault]:
    logged, measured = [], []
    for finding in findings:
        fault = _located(node, finding, health.report.gpu_minors, now)
        known = [each for each in earlier if (each.name, each.breaks_jobs) == (fault.name, fault.breaks_jobs)]
        if finding.logged_at is not None:
            # NTP does not correct the kernel log's clock, so after months it may be minutes ahead.
            logged.append(_logged(fault, min(finding.logged_at, health.received_at), known))
        else:
            runs = state.settings.soft_repeats if finding.soft else 1
            new = replace(fault, earliest=now - runs * state.settings.interval_s - _CHECKS_TAKE_S)
            measured.append(known[-1] if known else new)
    exact = [
        fault for fault in logged if not any(_is_echo(fault, other) for other in logged if other.gpus != fault.gpus)
    ]
    return exact + [fault for fault in measured if not any(_is_echo(fault, other) for other in logged)]


def _logged(fault: NodeFault, at: float, known: Iterable[NodeFault]) -> NodeFault:
    """A finding has the time of its last line, but a job may have crashed of an earlier one."""
    begun = (each.earliest for each in known if at - each.at <= _TIMEOUT_TAKES_S)
    return replace(fault, at=at, earliest=min([at - _CLOCKS_DIFFER_S, *begun]))


def _is_echo(fault: NodeFault, logged: NodeFault) -> bool:
    """One lost GPU gives several findings. The one from the kernel log says best which GPU it is, and when."""
    if fault.breaks_jobs and not logged.breaks_jobs:
        return False
    return logged.reach is Reach.NAMED_GPUS and (fault.reach is Reach.UNKNOWN_GPU or fault.gpus == logged.gpus)


def _located(node: str, finding: Finding, minors: Mapping[str, int], now: float) -> NodeFault:
    """A finding names its device by the PCI address, also if it comes from a site's own rule."""
    addresses = _PCI_ADDRESS.findall(finding.summary.lower())
    gpus = tuple(sorted({minors[address] for address in addresses if address in minors}))
    reach = Reach.NAMED_GPUS if gpus else Reach.UNKNOWN_GPU if _ABOUT_GPUS.search(finding.summary) else Reach.HOST
    still_works = _STILL_WORKS.search(finding.summary) or any(map(_ASKS_TO_DRAIN.search, finding.evidence[-1:]))
    breaks_jobs = not (finding.soft or still_works) and (bool(addresses) or finding.check not in _MAY_BE_A_CHANGE)
    return NodeFault(node, " ".join([finding.check, *addresses]), finding.summary, now, now, reach, gpus, breaks_jobs)


def _hits(fault: NodeFault, run: Run, node: Node) -> bool:
    """Where it is not certain that the fault has broken the job, the job's failure is the evidence."""
    job = run.job
    if not job.started_at or 0 < job.ended_at < fault.earliest:
        return False
    if fault.reach is Reach.HOST:
        is_its_device = True
    elif run.gpus is None:
        return run.has_failed and job.ended_at <= fault.at + _CRASH_TAKES_S
    else:
        own = {minor for name, minor in run.gpus if name == node.name}
        if not own or (fault.gpus and own.isdisjoint(fault.gpus)):
            return False
        is_its_device = bool(fault.gpus) or len(own) >= node.gpus
    is_certain = is_its_device and fault.breaks_jobs
    if fault.at < job.started_at:  # the job was given a faulty node
        return is_certain and run.has_failed and job.ended_at <= job.started_at + _TIMEOUT_TAKES_S
    has_failed_soon = run.has_failed and job.ended_at <= fault.at + _TIMEOUT_TAKES_S
    return has_failed_soon or (is_certain and not 0 < job.ended_at < fault.at)


def _node_failure(run: Run, nodes: Mapping[str, Node]) -> list[NodeFault]:
    """Slurm ends or requeues the jobs of a node that is set down."""
    if run.job.state not in (REQUEUED, "NODE_FAIL"):
        return []
    down = [name for name in run.hosts if name in nodes and nodes[name].state == "DOWN"]
    return [NodeFault(name, "node-down", "The node has gone down", run.job.ended_at, run.job.ended_at) for name in down]
