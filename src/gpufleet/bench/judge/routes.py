"""Find nodes on which NCCL uses TCP sockets or lacks GPUDirect RDMA, from NCCL's log.

Speed does not show this if all nodes have the same fault. The log alone makes a node suspect, which does not drain it.
For a node that is bad by its results, the log gives the cause.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpufleet.bench.criteria import Criteria
from gpufleet.bench.runs import GpuDirect, Route, ToolRun
from gpufleet.bench.tuning import value_of
from gpufleet.bench.verdicts import CHECK, MOST_EVIDENCE, Conclusion, NodeVerdict, Verdict
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.common.words import sentence
from gpufleet.findings import Action, Finding, Status


class _Problem(NamedTuple):
    summary: str
    next_step: str
    advice: str
    is_like_its_peers: bool = False  # always false on sockets, because no RDMA port was tested


_SOCKETS = _Problem(
    "NCCL uses TCP sockets, not RDMA",
    "check its RDMA ports and NCCL's variables",
    "Check that jobs see an active port (ibv_devinfo), and check NCCL_IB_HCA, NCCL_IB_DISABLE and the network plugin. "
    "If these nodes have no InfiniBand or RoCE, give them a profile without ports",
)
_NO_GPUDIRECT = _Problem(
    "NCCL copies through the host's memory, without GPUDirect RDMA",
    "load nvidia_peermem, or use the open driver with DMA-BUF",
    "Load nvidia_peermem, or use the open driver with DMA-BUF. "
    "If these nodes cannot have GPUDirect RDMA, set NCCL_NET_GDR_LEVEL=LOC",
)


def judge_routes(runs: Sequence[ToolRun], criteria: Criteria, conclusion: Conclusion) -> None:
    taken: dict[_Problem, dict[str, Route]] = defaultdict(dict)
    for problem, route in _problems(runs, criteria):
        taken[problem].setdefault(route.host, route)
    for problem, routes in taken.items():
        evidence = tuple(line for route in routes.values() for line in route.evidence)[:MOST_EVIDENCE]
        summary = f"{fold(filter(None, routes)) or 'An unnamed host'}: {sentence(problem.summary)} {problem.advice}"
        conclusion.findings.append(Finding(CHECK, Status.WARN, summary, Action.FIX_CONFIG, evidence))
        for host in routes.keys() & conclusion.nodes.keys():
            conclusion.nodes[host] = _explained(conclusion.nodes[host], problem, routes[host])


def _problems(runs: Sequence[ToolRun], criteria: Criteria) -> Iterator[tuple[_Problem, Route]]:
    for peers in grouped(((run.hardware, run.ranks, run.rail), run) for run in runs if run.routes).values():
        routes = [(run, route) for run in peers for route in run.routes]
        wiring = criteria.wiring_of(peers[0].hardware)
        has_rdma = wiring is None or wiring.ports or not all(route.on_sockets for _, route in routes)
        others_go_direct = any(route.gpudirect is GpuDirect.USED for _, route in routes)
        for run, route in routes:
            if route.on_sockets and has_rdma:
                yield _SOCKETS, route
            elif _lacks_gpudirect(run, route, others_go_direct):
                yield _NO_GPUDIRECT._replace(is_like_its_peers=not others_go_direct), route


def _lacks_gpudirect(run: ToolRun, route: Route, others_go_direct: bool) -> bool:
    """Only the peers show whether a plugin's network has GPUDirect, or whether NCCL was right not to use it."""
    level = value_of("NCCL_NET_GDR_LEVEL", (*run.settings, *run.logged_settings))
    if route.gpudirect in (None, GpuDirect.USED) or level.upper() in ("0", "LOC"):
        return False
    return others_go_direct or (route.gpudirect is GpuDirect.MISSING and route.network.startswith("IB"))


def _explained(node: NodeVerdict, problem: _Problem, route: Route) -> NodeVerdict:
    if node.verdict is Verdict.OK:
        return NodeVerdict(
            Verdict.SUSPECT, problem.summary, next_step=problem.next_step, is_like_its_peers=problem.is_like_its_peers
        )
    if node.verdict is Verdict.UNTESTED:
        return node
    evidence = (*route.evidence, *node.evidence) if node.verdict is Verdict.BAD else node.evidence
    return NodeVerdict(node.verdict, f"{problem.summary}; {node.summary}", evidence, problem.next_step, node.rails)
