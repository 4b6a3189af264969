"""Find poor runs that a better repeat would hide, as when a folder holds old good logs and new bad ones."""

from __future__ import annotations

from collections import Counter
from statistics import median, median_low

from gpufleet.bench.compare import Comparison, Result
from gpufleet.bench.runs import FIO, RunOutcome, ToolRun
from gpufleet.bench.verdicts import CHECK, MOST_EVIDENCE, PASSED, Conclusion, NodeVerdict, Verdict, evidence_of
from gpufleet.common import units
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.findings import Finding, Status

_NEXT_STEP = "report on the newest logs alone, or run the test again"
_CHECK_THE_NODE = "check its NICs and cables; if some of these logs are old, report on the newest logs alone"


def judge_repeats(comparison: Comparison, conclusion: Conclusion) -> None:
    """Campaigns are skipped: they repeat a poor run on purpose, to separate noise from a fault."""
    repeated = [
        result
        for result in comparison.results
        if len(result.runs) > 1 and comparison.is_fine(result) and not any(run.by_campaign for run in result.runs)
    ]
    if not repeated:
        return
    conclusion.findings += _mostly_below_baseline(comparison, repeated)
    least = _least_for_one_run(comparison)
    differing = [result for result in repeated if _has_poor_repeat(comparison, result, least)]
    summary = f"{comparison.kind.title}: its repeats differ, and the worst is poor"
    if comparison.kind.nodes > 2:
        conclusion.findings += [
            Finding(CHECK, Status.WARN, f"{fold(result.hosts)}: {summary}", evidence=(_evidence(result),))
            for result in differing
        ]
        return
    for host, results in _blamed(differing, conclusion).items():
        evidence = tuple(map(_evidence, results[:MOST_EVIDENCE]))
        conclusion.nodes[host] = NodeVerdict(Verdict.SUSPECT, summary, evidence, _NEXT_STEP)


def judge_links_in_mixed_logs(comparison: Comparison, conclusion: Conclusion) -> None:
    """If the old good logs are of other pairs, a slow node looks like a good node with poor links. Mark it suspect."""
    if not conclusion.links or any(run.by_campaign for result in comparison.results for run in result.runs):
        return
    partners = Counter(host for result in comparison.results for host in result.hosts)
    links = {link.hosts for link in conclusion.links}
    poor = Counter(host for hosts in links for host in hosts)
    doubted = {host for host in poor if poor[host] > 1 and 2 * poor[host] >= partners[host]}
    fine = (result.hosts for result in comparison.results if comparison.is_fine(result))
    may_share_a_switch = {host for hosts in fine if doubted.issuperset(hosts) for host in hosts}
    for host in doubted - may_share_a_switch:
        if conclusion.nodes[host] == PASSED:
            summary = f"{comparison.kind.title}: poor with {poor[host]} of {partners[host]} partners"
            results = [result for result in comparison.results if result.hosts in links and host in result.hosts]
            conclusion.nodes[host] = NodeVerdict(Verdict.SUSPECT, summary, evidence_of(results), _CHECK_THE_NODE)


def _mostly_below_baseline(comparison: Comparison, repeated: list[Result]) -> list[Finding]:
    """Warn if only the best repeats reach the baseline, as when the cluster slows down in small steps."""
    least = (comparison.baseline or 0) * (1 - comparison.criteria.tolerance)
    below = [result for result in repeated if median_low(run.bytes_s for run in result.runs) < least]
    if comparison.below_baseline or 2 * len(below) <= len(comparison.results):
        return []
    summary = f"{comparison.kind.title}: only the best repeats reach the baseline"
    return [Finding(CHECK, Status.WARN, summary, evidence=tuple(map(_evidence, below[:MOST_EVIDENCE])))]


def _least_for_one_run(comparison: Comparison) -> float:
    """Return the limit for a single run. The comparison's limit comes from best repeats, and is too high for it."""
    share = 1 - comparison.criteria.tolerance
    passed = [run.bytes_s for result in comparison.results for run in result.runs if run.outcome is RunOutcome.PASS]
    usual = median(figure for figure in passed if figure >= comparison.typical * share)
    least = usual * comparison.limit / comparison.typical
    return least * share if comparison.kind.tool == FIO else least  # storage can vary that much


def _has_poor_repeat(comparison: Comparison, result: Result, least: float) -> bool:
    worst = _worst(result)
    if worst.outcome is not RunOutcome.PASS:
        return True
    is_slow = worst.bytes_s < min(least, result.figure * (1 - comparison.criteria.tolerance))
    return is_slow or worst.bytes_s < (comparison.floor or 0) <= result.figure


def _blamed(differing: list[Result], conclusion: Conclusion) -> dict[str, list[Result]]:
    """Of each pair, choose the node whose repeats differ with more partners, or both. Skip pairs with a bad node."""
    bad = {host for host, node in conclusion.nodes.items() if node.verdict is Verdict.BAD}
    by_host = grouped((host, result) for result in differing if bad.isdisjoint(result.hosts) for host in result.hosts)
    return {
        host: results
        for host, results in by_host.items()
        if conclusion.nodes[host] == PASSED
        and any(all(len(by_host[other]) <= len(results) for other in result.hosts) for result in results)
    }


def _worst(result: Result) -> ToolRun:
    begun = (run for run in result.runs if run.outcome in (RunOutcome.PASS, RunOutcome.FAIL, RunOutcome.INCOMPLETE))
    return min(begun, key=lambda run: (run.outcome is RunOutcome.PASS, run.bytes_s))


def _evidence(result: Result) -> str:
    best, worst = result.main_run, _worst(result)
    how = units.rate(worst.bytes_s) if worst.outcome is RunOutcome.PASS else worst.problem
    return f"{fold(result.hosts)}: {units.rate(best.bytes_s)} ({best.file}), but {how} ({worst.file})"
