"""Judge pair tests: decide between a bad node, a bad link, a boundary between groups, and too little evidence."""

from __future__ import annotations

from itertools import islice
from statistics import median

from gpufleet.bench.compare import Result
from gpufleet.bench.pair_results import PairResults, crosses, membership
from gpufleet.bench.runs import RunOutcome
from gpufleet.bench.verdicts import CHECK, PASSED, REPAIR_NETWORK, Conclusion, Link, NodeVerdict, Verdict, evidence_of
from gpufleet.common import units
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status

_ALL_PAIRS = "test all pairs"


def judge_pairs(test: PairResults) -> Conclusion:
    nodes = {host: _node(test, host) for host in test.partners}
    links = [_link(test, result) for result in test.poor_links]
    findings = [_boundary(test)] if test.groups else _unmapped_boundary(test)
    return Conclusion(nodes, links, test.groups, findings)


def _node(test: PairResults, host: str) -> NodeVerdict:
    met, comparison = test.partners[host], test.comparison
    corrupted = [partner for partner in test.good_partners(host) if _only_corrupts_with(test, partner, host)]
    if host in test.good and host not in test.erratic and len(corrupted) < 2:
        return PASSED
    if not test.good and all(run.outcome is RunOutcome.INCOMPLETE for result in met.values() for run in result.runs):
        return NodeVerdict(Verdict.UNTESTED, "none of its runs finished")
    # Prefer the results with good partners: a poor result with another suspect may be that suspect's fault.
    with_good = [met[partner] for partner in test.good_partners(host)]
    judged = with_good if not all(map(comparison.is_fine, with_good)) else list(met.values())
    poor = [result for result in judged if not comparison.is_fine(result)]
    slow = [result.figure for result in poor if result.figure]
    partners = f"{len(poor)} of {counted(len(judged), 'good partner' if judged is with_good else 'partner')}"
    if len(corrupted) >= 2:
        symptom, doubt = f"wrong values with {len(corrupted)} partners", ""
    elif host in test.erratic:
        mostly_fails = 2 * (len(poor) - len(slow)) > len(judged)
        symptom = f"{'fails' if mostly_fails else 'poor'} with {partners}"
        doubt = "" if mostly_fails else "it is fine with the rest"
    else:
        how = comparison.shortfall(max(slow)) if slow else poor[0].main_run.problem
        symptom, doubt = f"{how}, with {partners}", _doubt(test, host)
    summary, evidence = f"{comparison.kind.title}: {symptom}", evidence_of(poor)
    if doubt:
        return NodeVerdict(Verdict.SUSPECT, f"{summary}; {doubt}", evidence, _ALL_PAIRS)
    return NodeVerdict(Verdict.BAD, summary, evidence, REPAIR_NETWORK)


def _only_corrupts_with(test: PairResults, partner: str, host: str) -> bool:
    met = test.partners[partner]
    return met[host].wrong_values and sum(result.wrong_values for result in met.values()) == 1


def _doubt(test: PairResults, host: str) -> str:
    """Return why a node that never passed may still be healthy, or "" if only the node explains its results."""
    met, good, similar = test.partners[host], test.good_partners(host), test.similar_partners(host)
    if len(good) < 2:
        return "it was paired with too few good nodes"
    if not similar and test.has_similar_suspect(host):
        return "it was paired with no other suspect, and may share a switch with one"
    with_good = max(met[partner].figure for partner in good)
    if any(_is_slower(test, with_good, met[other].figure) for other in similar):
        return "it is faster with another suspect, so they may share a switch"
    if _may_be_across_a_boundary(test, host):
        return "healthy nodes in different groups give this result too, and its own group may be untested"
    return ""


def _may_be_across_a_boundary(test: PairResults, host: str) -> bool:
    """Whether a boundary between groups could explain the node's results with good nodes.

    It cannot if two of these results differ from those across the boundary, or if the node was poor on both sides.
    """
    met = {partner: test.partners[host][partner] for partner in test.good_partners(host)}
    unlike_any = (result for result in met.values() if len(_like(test, result.figure)) < 2)
    if len(list(islice(unlike_any, 2))) == 2:
        return False
    alike = _like(test, test.best[host])
    if len(alike) < 2:
        return True
    if test.groups:
        return any(met.keys().isdisjoint(group) for group in test.groups)
    return 2 * sum(met.keys() >= set(result.hosts) for result in alike) <= len(alike)


def _like(test: PairResults, figure: float) -> list[Result]:
    """Return the poor pairs of good nodes that gave about this figure."""
    return [
        result
        for result in test.unexplained
        if not (_is_slower(test, result.figure, figure) or _is_slower(test, figure, result.figure))
    ]


def _is_slower(test: PairResults, figure: float, than: float) -> bool:
    return figure < than * (1 - test.comparison.criteria.tolerance)


def _link(test: PairResults, result: Result) -> Link:
    how = test.comparison.shortfall(result.figure) if result.figure else str(result)
    evidence = (result.main_run.file, *result.main_run.evidence[:1])
    return Link(result.hosts, not result.figure, f"{test.comparison.kind.title}: {how}", evidence)


def _boundary(test: PairResults) -> Finding:
    group_of = membership(test.groups)
    figure = median(result.figure for result in test.unexplained if crosses(result.hosts, group_of))
    kind = test.comparison.kind
    summary = (
        f"{len(test.groups)} groups: {kind.title} of {units.size(kind.size)} "
        f"gives {units.rate(test.comparison.typical)} "
        f"inside them and {units.rate(figure) if figure else 'fails'} across. "
        "Check the links between their switches, or keep each job inside one group"
    )
    return Finding(CHECK, Status.WARN, summary, Action.FIX_CONFIG)


def _unmapped_boundary(test: PairResults) -> list[Finding]:
    possible = len(test.partners) * (len(test.partners) - 1) // 2
    if len(test.unexplained) < 3 or 2 * len(test.comparison.results) > possible:
        return []
    summary = (
        f"{test.comparison.kind.title}: {len(test.unexplained)} pairs are poor though their nodes are fine "
        f"with others. The nodes may fall into groups: {_ALL_PAIRS} to find them"
    )
    return [Finding(CHECK, Status.WARN, summary)]
