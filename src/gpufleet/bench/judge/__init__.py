"""Judge each kind of run by itself, then give every node and link one verdict."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gpufleet.bench.compare import Comparison, Hosts, compare
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.judge.input_problems import input_problems
from gpufleet.bench.judge.pairs import judge_pairs
from gpufleet.bench.judge.poor_links import judge_many_poor_links
from gpufleet.bench.judge.repeats import judge_links_in_mixed_logs, judge_repeats
from gpufleet.bench.judge.routes import judge_routes
from gpufleet.bench.judge.setup import judge_setup
from gpufleet.bench.judge.single_nodes import judge_single_nodes, judge_wide_runs
from gpufleet.bench.judge.training import judge_trainings
from gpufleet.bench.pair_results import PairResults, crosses, membership
from gpufleet.bench.read import read_results
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import TRAINING, RunOutcome, ToolRun
from gpufleet.bench.verdicts import CHECK, BenchmarkReport, Conclusion, Link, NodeVerdict, Verdict, evidence_of
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import natural_key
from gpufleet.findings import Finding, Status

_Judged = list[tuple[Comparison, Conclusion]]

_ONLY_IN_WIDE_RUN = NodeVerdict(Verdict.SUSPECT, "was only in a poor run of many nodes", next_step="test it in pairs")


def judge(runs: Sequence[ToolRun], criteria: Criteria, nodes: Iterable[str] = ()) -> BenchmarkReport:
    """`nodes` are the nodes that should have been tested. Such a node without any run is `untested`."""
    trainings = [run for run in runs if run.tool == TRAINING]
    trained = {host for run in trainings for host in run.hosts}  # a training gives its node no verdict
    of_hardware = [run for run in runs if run.tool != TRAINING]
    comparisons = compare(of_hardware, criteria)
    judged = [(comparison, _conclude(comparison)) for comparison in comparisons]
    verdicts = _nodes(judged, of_hardware, (host for host in nodes if host not in trained))
    findings = dict.fromkeys(finding for _, conclusion in judged for finding in conclusion.findings)
    groups = _groups(judged)
    report = BenchmarkReport(
        nodes=verdicts,
        links=_links(judged, verdicts, groups),
        groups=groups,
        findings=[*findings, *input_problems(runs, comparisons, criteria), *judge_trainings(trainings)],
        runs=list(runs),
        comparisons=comparisons,
    )
    judge_many_poor_links(report)
    judge_routes(runs, criteria, report)
    return report


def judge_results(folder: Path) -> BenchmarkReport:
    """Judge a campaign from its results folder alone."""
    manifest = Manifest.load(folder)
    return judge_campaign(read_results(folder, manifest), manifest.criteria, manifest)


def judge_campaign(runs: Sequence[ToolRun], criteria: Criteria, manifest: Manifest) -> BenchmarkReport:
    report = replace(judge(runs, criteria, manifest.nodes), campaign=manifest)
    for host, reason in manifest.not_run.items():
        if host not in report.nodes or report.nodes[host].verdict in (Verdict.OK, Verdict.UNTESTED):
            report.nodes[host] = NodeVerdict(Verdict.UNTESTED, reason, next_step="run the benchmark on it again")
    if not manifest.finished:
        report.findings.append(Finding(CHECK, Status.UNKNOWN, "The campaign has not finished. Resume it"))
    return report


def _conclude(comparison: Comparison) -> Conclusion:
    if comparison.kind.is_pair_test:
        conclusion = judge_pairs(PairResults(comparison))
    else:
        conclusion = (judge_single_nodes if comparison.kind.nodes == 1 else judge_wide_runs)(comparison)
    judge_setup(comparison, conclusion)
    judge_repeats(comparison, conclusion)
    judge_links_in_mixed_logs(comparison, conclusion)
    return conclusion


def _nodes(judged: _Judged, runs: Sequence[ToolRun], expected: Iterable[str]) -> dict[str, NodeVerdict]:
    by_host = grouped(
        (host, (comparison.kind.rail, verdict))
        for comparison, conclusion in judged
        for host, verdict in conclusion.nodes.items()
    )
    verdicts = {host: _strongest(each) for host, each in by_host.items()}
    for host in (host for run in runs if run.outcome.status is not Status.UNKNOWN for host in run.hosts):
        verdicts.setdefault(host, _ONLY_IN_WIDE_RUN)
    verdicts.update(_unexplained_wrong_values(judged, verdicts))
    verdicts.update(_nodes_without_result(runs, verdicts))
    for host in expected:
        verdicts.setdefault(host, NodeVerdict(Verdict.UNTESTED, "no run", next_step="run the benchmark on it"))
    return {host: verdicts[host] for host in sorted(verdicts, key=natural_key)}


def _unexplained_wrong_values(judged: _Judged, verdicts: dict[str, NodeVerdict]) -> dict[str, NodeVerdict]:
    """Wrong values in a run of many nodes make them all suspect, unless one is bad.

    Passing other tests does not clear them, because data corruption does not happen in every run.
    """
    return {
        host: NodeVerdict(
            Verdict.SUSPECT,
            f"{comparison.kind.title}: wrong values in a run of {comparison.kind.nodes} nodes",
            evidence_of([result]),
            "test all pairs",
        )
        for comparison, _ in judged
        for result in (comparison.results if comparison.kind.nodes > 2 else ())
        if result.wrong_values and all(verdicts[host].verdict is not Verdict.BAD for host in result.hosts)
        for host in result.hosts
    }


def _nodes_without_result(runs: Sequence[ToolRun], verdicts: dict[str, NodeVerdict]) -> dict[str, NodeVerdict]:
    """A node is untested if one of its tests never gave a result, even if it passed the others."""
    measured = {(run.tool, run.test, host) for run in runs if run.outcome is RunOutcome.PASS for host in run.hosts}
    return {
        host: NodeVerdict(Verdict.UNTESTED, f"{run.test or run.tool} gave no result", next_step="run it again")
        for run in runs
        if run.outcome.status is Status.UNKNOWN
        for host in run.hosts
        if (run.tool, run.test, host) not in measured
        and (host not in verdicts or verdicts[host].verdict in (Verdict.OK, Verdict.UNTESTED))
    }


def _strongest(verdicts: list[tuple[str, NodeVerdict]]) -> NodeVerdict:
    """Combine a node's (rail, verdict) pairs into one verdict. It names a NIC if the node's other NICs pass."""
    _, strongest = max(verdicts, key=lambda entry: entry[1].verdict.strength)
    if strongest.verdict is Verdict.OK:
        return strongest
    same = [(rail, node) for rail, node in verdicts if node.verdict is strongest.verdict]
    rails = tuple(dict.fromkeys(rail for rail, _ in same if rail))
    if rails and any(rail not in ("", *rails) and node.verdict is Verdict.OK for rail, node in verdicts):
        strongest = next(node for rail, node in same if rail)
        strongest = replace(strongest, summary=f"NIC {', '.join(rails)}: {strongest.summary}", rails=rails)
        if strongest.verdict is Verdict.BAD:
            strongest = replace(strongest, next_step="check that NIC and its cable, then run the benchmark again")
    others = [f"also {node.summary}" for _, node in same if node.summary not in strongest.summary]
    return replace(strongest, evidence=(*strongest.evidence, *others))


def _groups(judged: _Judged) -> list[list[str]]:
    """Several tests may show the same groups. Keep the grouping that covers the most nodes."""
    kept: list[list[str]] = []
    for groups in sorted((conclusion.groups for _, conclusion in judged), key=lambda groups: -sum(map(len, groups))):
        if membership(kept).keys().isdisjoint(membership(groups)):
            kept += groups
    return kept


def _links(judged: _Judged, nodes: dict[str, NodeVerdict], groups: list[list[str]]) -> list[Link]:
    group_of = membership(groups)
    links: dict[Hosts, Link] = {}
    for link in sorted((link for _, each in judged for link in each.links), key=lambda link: not link.broken):
        blamed = any(nodes[host].verdict is Verdict.BAD for host in link.hosts)
        if not blamed and (link.broken or not crosses(link.hosts, group_of)):
            links.setdefault(link.hosts, link)
    return sorted(links.values(), key=lambda link: (not link.broken, list(map(natural_key, link.hosts))))
