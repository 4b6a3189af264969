"""Report a problem that most nodes share as a fault of the set-up. No node is drained for it."""

from __future__ import annotations

from heapq import nlargest, nsmallest

from gpufleet.bench.compare import Comparison
from gpufleet.bench.runs import FIO, NCCL, RunOutcome
from gpufleet.bench.verdicts import CHECK, PASSED, Conclusion, NodeVerdict, Verdict, evidence_of
from gpufleet.common import units
from gpufleet.findings import Action, Finding, Status

_CAUSES = {
    NCCL: "the NCCL and UCX variables, the modules, the drivers and the fabric",
    FIO: "the file server, its load and the mount options",
}


def judge_setup(comparison: Comparison, conclusion: Conclusion) -> None:
    title, nodes = comparison.kind.title, conclusion.nodes
    bad = [host for host, node in nodes.items() if node.verdict is Verdict.BAD]
    if len(bad) > 1 and 2 * len(bad) >= len(nodes):
        for host in bad:
            nodes[host] = _suspect(f"{nodes[host].summary}; half the nodes are poor", nodes[host].evidence)
        conclusion.findings.append(_finding(comparison, Status.FAIL, f"is poor on {len(bad)} of {len(nodes)} nodes"))
    elif _fails_everywhere(comparison):
        nodes.update(dict.fromkeys(nodes, _suspect(f"{title} fails on every node")))
        conclusion.findings.append(_finding(comparison, Status.FAIL, "fails everywhere"))
    capacity = None if comparison.floor or comparison.baseline else comparison.capacity  # the site's limits win
    if comparison.floor and comparison.below_floor:
        _report_slow(comparison, conclusion, f"floor of {units.rate(comparison.floor)}", comparison.floor, Status.FAIL)
    elif comparison.baseline and comparison.below_baseline:
        least = comparison.baseline * (1 - comparison.criteria.tolerance)
        _report_slow(comparison, conclusion, f"baseline of {units.rate(comparison.baseline)}", least, Status.WARN)
    elif capacity and comparison.typical < capacity.least_bytes_s:
        target = f"{units.rate(capacity.least_bytes_s)} expected of {capacity.links} ({units.rate(capacity.bytes_s)})"
        _report_slow(comparison, conclusion, target, capacity.least_bytes_s, Status.WARN)
    elif not comparison.baseline:
        _compare_with_the_best(comparison, conclusion)


def _fails_everywhere(comparison: Comparison) -> bool:
    """Needs two failed runs with no node in common. Otherwise the common node may be the cause."""
    failed = [set(result.hosts) for result in comparison.results if result.main_run.outcome is RunOutcome.FAIL]
    return not comparison.typical and len(failed) > 1 and all(failed) and not set.intersection(*failed)


def _compare_with_the_best(comparison: Comparison, conclusion: Conclusion) -> None:
    """If most nodes are slow, the typical figure is slow too. Only the few much faster results show it."""
    results_needed = 2 if comparison.kind.tool == FIO else 1  # a cache can speed up one fio run
    ahead = nlargest(results_needed, (result.figure for result in comparison.results))[-1]
    least = ahead * (1 - comparison.criteria.tolerance) ** 3
    if comparison.typical < least and not comparison.kind.together:
        _report_slow(comparison, conclusion, f"{units.rate(ahead)} that others reach", least, Status.WARN)


def _report_slow(comparison: Comparison, conclusion: Conclusion, target: str, least: float, status: Status) -> None:
    reached = {host for result in comparison.results if result.figure >= least for host in result.hosts}
    short = [host for host, node in conclusion.nodes.items() if node == PASSED and host not in reached]
    conclusion.nodes.update(dict.fromkeys(short, _suspect(f"{comparison.kind.title} is below the {target}")))
    problem = f"typically gives {units.rate(comparison.typical)}, below the {target}"
    conclusion.findings.append(_finding(comparison, status, problem))


def _suspect(summary: str, evidence: tuple[str, ...] = ()) -> NodeVerdict:
    """The node is not drained, but it has not passed either."""
    return NodeVerdict(Verdict.SUSPECT, summary, evidence, "check the set-up")


def _finding(comparison: Comparison, status: Status, problem: str) -> Finding:
    blame = "That points to the set-up, not a node" if len(comparison.results) > 1 else "It has no peer to compare with"
    summary = f"{comparison.kind.title} {problem}. {blame}: check {_CAUSES[comparison.kind.tool]}"
    poorest = nsmallest(2, comparison.results, key=lambda result: result.figure)
    return Finding(CHECK, status, summary, Action.FIX_CONFIG, (comparison.name, *evidence_of(poorest)))
