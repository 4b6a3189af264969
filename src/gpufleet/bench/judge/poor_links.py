"""Mark a node as suspect if it has far more poor links than the noise of the network explains."""

from __future__ import annotations

import math
from collections import Counter
from statistics import median

from gpufleet.bench.pair_results import crosses, membership
from gpufleet.bench.verdicts import MOST_EVIDENCE, PASSED, REPAIR_NETWORK, BenchmarkReport, NodeVerdict, Verdict
from gpufleet.common.grouping import grouped

_FALSE_ALARMS = 0.005  # the share of reports in which noise alone may make a node suspect
_FEWEST_LINKS = 3
_TIMES_THE_MEDIAN = 2


def judge_many_poor_links(report: BenchmarkReport) -> None:
    poor = grouped((host, link) for link in report.links for host in link.hosts)
    if all(len(links) < _FEWEST_LINKS for links in poor.values()):
        return
    pairs = _pairs_that_could_be_listed(report)
    tested = Counter(host for pair in pairs for host in pair)
    usual = median(len(poor.get(host, ())) for host in tested)
    for host, partners in tested.items():
        count = len(poor.get(host, ()))
        if report.nodes[host] != PASSED or count < max(_FEWEST_LINKS, _TIMES_THE_MEDIAN * usual):
            continue
        # the +1 and +2 keep it between 0 and 1
        elsewhere = (len(report.links) - count + 1) / (len(pairs) - partners + 2)
        if _chance_of_at_least(count, partners, elsewhere) * len(tested) < _FALSE_ALARMS:
            summary = f"{count} of its {partners} links are poor; the median node has {usual:g} poor links"
            evidence = tuple(f"{' - '.join(link.hosts)}: {link.summary}" for link in poor[host][:MOST_EVIDENCE])
            report.nodes[host] = NodeVerdict(Verdict.SUSPECT, summary, evidence, REPAIR_NETWORK)


def _pairs_that_could_be_listed(report: BenchmarkReport) -> set[tuple[str, ...]]:
    """Leave out the pairs that a bad node or a boundary between groups explains."""
    group_of, bad = membership(report.groups), set(report.hosts(Verdict.BAD))
    tested = {result.hosts for each in report.comparisons if each.kind.is_pair_test for result in each.results}
    unexplained = {pair for pair in tested if bad.isdisjoint(pair) and not crosses(pair, group_of)}
    return unexplained | {link.hosts for link in report.links}


def _chance_of_at_least(count: int, trials: int, chance: float) -> float:
    """Compute the binomial tail. It uses logarithms, because a thousand nodes would overflow a float."""

    def of_exactly(hits: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
        return math.exp(ways + hits * math.log(chance) + (trials - hits) * math.log1p(-chance))

    return sum(map(of_exactly, range(count, trials + 1)))
