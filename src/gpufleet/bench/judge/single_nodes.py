"""Judge the runs that are not pair tests: runs on one node, and runs on three or more nodes."""

from __future__ import annotations

from gpufleet.bench.compare import Comparison, Result
from gpufleet.bench.judge.input_problems import MIXED_FILESYSTEMS, may_mix_filesystems
from gpufleet.bench.runs import FIO, RunOutcome
from gpufleet.bench.verdicts import CHECK, PASSED, Conclusion, NodeVerdict, Verdict, evidence_of
from gpufleet.common.hostlist import fold
from gpufleet.findings import Finding, Status

_PEERS_NEEDED = 2


def judge_single_nodes(comparison: Comparison) -> Conclusion:
    fine = sum(map(comparison.is_fine, comparison.results))
    return Conclusion({result.hosts[0]: _node(comparison, result, fine) for result in comparison.results})


def _node(comparison: Comparison, result: Result, fine_peers: int) -> NodeVerdict:
    kind = comparison.kind
    if comparison.is_fine(result) or (kind.together and result.figure):  # clients never share a server evenly
        return PASSED
    if not fine_peers and all(run.outcome is RunOutcome.INCOMPLETE for run in result.runs):
        return NodeVerdict(Verdict.UNTESTED, "none of its runs finished")
    summary = f"{kind.title}: {comparison.shortfall(result.figure) if result.figure else result.main_run.problem}"
    doubt = "" if result.wrong_values else _doubt(comparison, result, fine_peers)
    if doubt:
        return NodeVerdict(Verdict.SUSPECT, f"{summary}; {doubt}", evidence_of([result]), "run the test on it again")
    part = "its disk or mount" if kind.tool == FIO else "its GPUs, NVLinks and PCIe links"
    return NodeVerdict(Verdict.BAD, summary, evidence_of([result]), f"check {part}, then run the benchmark again")


def _doubt(comparison: Comparison, result: Result, fine_peers: int) -> str:
    if comparison.kind.together:
        return "all the nodes were loading the file system at once"
    if result.figure and result.main_run.shared:
        return "users' jobs may have been loading the shared file system"
    if fine_peers < _PEERS_NEEDED:
        return "too few peers have passed"
    if result.measurements < 2:
        return "measured only once"
    if all(run.outcome is RunOutcome.INCOMPLETE for run in result.runs):
        return "this may be the log of several nodes that was cut off early"
    within_twice_the_tolerance = result.figure >= comparison.typical * (1 - comparison.criteria.tolerance) ** 2
    if comparison.kind.tool == FIO and within_twice_the_tolerance and result.figure >= (comparison.floor or 0):
        return "storage can vary that much"
    return ""


def judge_wide_runs(comparison: Comparison) -> Conclusion:
    """Judge runs on three or more nodes, and runs whose output names no node. They make no node bad."""
    conclusion = Conclusion()
    doubt = f"; the results {MIXED_FILESYSTEMS}" if may_mix_filesystems(comparison) else ""
    for result in comparison.results:
        below_floor = result.figure < (comparison.floor or 0) <= comparison.typical
        if result.figure and not comparison.is_fine(result):
            where = fold(result.hosts) or result.main_run.file
            summary = f"{where}: {comparison.kind.title}: {comparison.shortfall(result.figure)}{doubt}"
            status = Status.FAIL if below_floor else Status.WARN
            conclusion.findings.append(Finding(CHECK, status, summary, evidence=evidence_of([result])))
        elif result.figure:
            conclusion.nodes.update(dict.fromkeys(result.hosts, PASSED))
    return conclusion
