"""Tell a bad node from a bad link, a boundary between groups, and too little evidence."""

from __future__ import annotations

from itertools import islice
from statistics import median

from gpufleet.bench import units
from gpufleet.bench.compare import Result
from gpufleet.bench.groups import crosses, membership
from gpufleet.bench.judge.evidence import REPAIR_NETWORK, evidence_of
from gpufleet.bench.runs import Outcome
from gpufleet.bench.survey import Survey
from gpufleet.bench.verdicts import CHECK, PASSED, Conclusion, Link, NodeVerdict, Verdict
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status

_ALL_PAIRS = "test all pairs"


def judge_pairs(survey: Survey) -> Conclusion:
    nodes = {host: _node(survey, host) for host in survey.partners}
    group_of = membership(survey.groups)
    across = [result for result in survey.unexplained if crosses(result.hosts, group_of)]
    links = [
        _link(survey, result)
        for result in survey.unexplained
        if not (result.figure and crosses(result.hosts, group_of))
    ]
    findings = [_boundary(survey, across)] if survey.groups else _unmapped_boundary(survey)
    return Conclusion(nodes, links, survey.groups, findings)


def _node(survey: Survey, host: str) -> NodeVerdict:
    met, comparison = survey.partners[host], survey.comparison
    corrupted = [partner for partner in survey.good_partners(host) if _only_corrupts_with(survey, partner, host)]
    if host in survey.good and host not in survey.erratic and len(corrupted) < 2:
        return PASSED
    if not survey.good and all(run.outcome is Outcome.INCOMPLETE for result in met.values() for run in result.runs):
        return NodeVerdict(Verdict.UNTESTED, "none of its runs finished")
    # What it did with another suspect may be that one's doing.
    with_good = [met[partner] for partner in survey.good_partners(host)]
    judged = with_good if not all(map(comparison.is_fine, with_good)) else list(met.values())
    poor = [result for result in judged if not comparison.is_fine(result)]
    slow = [result.figure for result in poor if result.figure]
    partners = f"{len(poor)} of {counted(len(judged), 'good partner' if judged is with_good else 'partner')}"
    if len(corrupted) >= 2:
        symptom, doubt = f"wrong values with {len(corrupted)} partners", ""
    elif host in survey.erratic:
        mostly_fails = 2 * (len(poor) - len(slow)) > len(judged)
        symptom = f"{'fails' if mostly_fails else 'poor'} with {partners}"
        doubt = "" if mostly_fails else "it is fine with the rest"
    else:
        how = comparison.shortfall(max(slow)) if slow else poor[0].telling_run.problem
        symptom, doubt = f"{how}, with {partners}", _doubt(survey, host)
    summary, evidence = f"{comparison.kind.title}: {symptom}", evidence_of(poor)
    if doubt:
        return NodeVerdict(Verdict.SUSPECT, f"{summary}; {doubt}", evidence, _ALL_PAIRS)
    return NodeVerdict(Verdict.BAD, summary, evidence, REPAIR_NETWORK)


def _only_corrupts_with(survey: Survey, partner: str, host: str) -> bool:
    met = survey.partners[partner]
    return met[host].wrong_values and sum(result.wrong_values for result in met.values()) == 1


def _doubt(survey: Survey, host: str) -> str:
    """Why a node that was never fine may still be healthy; empty if nothing else explains its results."""
    met, good, fellows = survey.partners[host], survey.good_partners(host), survey.fellows_met(host)
    if len(good) < 2:
        return "it has met too few good nodes"
    if not fellows and survey.has_fellows(host):
        return "it has met no other suspect, and may share a switch with one"
    with_good = max(met[partner].figure for partner in good)
    if any(_is_slower(survey, with_good, met[fellow].figure) for fellow in fellows):
        return "it is faster with another suspect, so they may share a switch"
    if _may_be_across_a_boundary(survey, host):
        return "healthy nodes give the same across a boundary, and it may not have met its own group"
    return ""


def _may_be_across_a_boundary(survey: Survey, host: str) -> bool:
    """A boundary is ruled out by two results with good nodes that it would not give, or by some on each side of it."""
    met = {partner: survey.partners[host][partner] for partner in survey.good_partners(host)}
    unlike_any = (result for result in met.values() if len(_like(survey, result.figure)) < 2)
    if len(list(islice(unlike_any, 2))) == 2:
        return False
    alike = _like(survey, survey.best[host])
    if len(alike) < 2:
        return True
    if survey.groups:
        return any(met.keys().isdisjoint(group) for group in survey.groups)
    return 2 * sum(met.keys() >= set(result.hosts) for result in alike) <= len(alike)


def _like(survey: Survey, figure: float) -> list[Result]:
    """The pairs of good nodes that gave about this figure."""
    return [
        result
        for result in survey.unexplained
        if not (_is_slower(survey, result.figure, figure) or _is_slower(survey, figure, result.figure))
    ]


def _is_slower(survey: Survey, figure: float, than: float) -> bool:
    return figure < than * (1 - survey.comparison.criteria.tolerance)


def _link(survey: Survey, result: Result) -> Link:
    how = survey.comparison.shortfall(result.figure) if result.figure else str(result)
    evidence = (result.telling_run.file, *result.telling_run.evidence[:1])
    return Link(result.hosts, not result.figure, f"{survey.comparison.kind.title}: {how}", evidence)


def _boundary(survey: Survey, across: list[Result]) -> Finding:
    figure = median(result.figure for result in across)
    kind = survey.comparison.kind
    summary = (
        f"{len(survey.groups)} groups: {kind.title} of {units.size(kind.size)} "
        f"gives {units.rate(survey.comparison.typical)} "
        f"inside them and {units.rate(figure) if figure else 'fails'} across. "
        "Check the links between their switches, or keep each job inside one group"
    )
    return Finding(CHECK, Status.WARN, summary, Action.FIX_CONFIG)


def _unmapped_boundary(survey: Survey) -> list[Finding]:
    possible = len(survey.partners) * (len(survey.partners) - 1) // 2
    if len(survey.unexplained) < 3 or 2 * len(survey.comparison.results) > possible:
        return []
    summary = (
        f"{survey.comparison.kind.title}: {len(survey.unexplained)} pairs are poor though their nodes are fine with "
        f"others. The nodes may fall into groups: {_ALL_PAIRS} to map them"
    )
    return [Finding(CHECK, Status.WARN, summary)]
