"""Sort the nodes of one pair test into good nodes and suspects. Both the planner and the judge use this."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from gpufleet.bench.compare import Comparison, Result
from gpufleet.bench.groups import clusters_of, separated_groups


class PairResults:
    """A pair is as slow as its slower node. So a good result clears both nodes, and a poor one proves no fault."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.partners: dict[str, dict[str, Result]] = defaultdict(dict)
        for result in comparison.results:
            one, other = result.hosts
            self.partners[one][other] = self.partners[other][one] = result
        self.best = {host: max(result.figure for result in met.values()) for host, met in self.partners.items()}
        self.good = {host for host in self.partners if self.passed_clearly(host) or self._is_mostly_fine(host)}
        self.suspects = [host for host in self.partners if host not in self.good]

    def passed_clearly(self, host: str) -> bool:
        """A result just above the limit is not enough: a slow node may have had one lucky run."""
        limit, typical = self.comparison.limit, self.comparison.typical
        return self.best.get(host, 0) >= limit + (typical - limit) / 4 > 0

    def good_partners(self, host: str) -> list[str]:
        return [partner for partner in self.partners[host] if partner in self.good]

    def are_similar(self, one: str, other: str) -> bool:
        """Two suspects are similar if both are slow or both fail. They may be healthy nodes that share a switch."""
        return one != other and other not in self.good and bool(self.best[one]) == bool(self.best[other])

    def similar_partners(self, host: str) -> list[str]:
        return [partner for partner in self.partners[host] if self.are_similar(host, partner)]

    def has_similar_suspect(self, host: str) -> bool:
        return any(self.are_similar(host, other) for other in self.suspects)

    @cached_property
    def clusters(self) -> list[list[str]]:
        """Good nodes that are known to be fast together, largest first."""
        return clusters_of([host for host in self.partners if host in self.good], self._is_fast)

    @cached_property
    def erratic(self) -> set[str]:
        """Nodes that passed with a few partners, but not with most, and that belong to no group."""
        alone = (cluster[0] for cluster in self.clusters if len(cluster) == 1) if self._poor_among_good else ()
        tallies = {
            host: [self.comparison.is_fine(self.partners[host][p]) for p in self.good_partners(host)] for host in alone
        }
        return {host for host, fine in tallies.items() if len(fine) >= 4 and 2 * sum(fine) < len(fine)}

    @cached_property
    def unexplained(self) -> list[Result]:
        """Poor results of two good nodes. The cause is their link, or a boundary between groups."""
        return [result for result in self._poor_among_good if self.erratic.isdisjoint(result.hosts)]

    @cached_property
    def groups(self) -> list[list[str]]:
        return separated_groups(self.clusters, self._is_fast) if len(self.unexplained) > 1 else []

    @cached_property
    def _poor_among_good(self) -> list[Result]:
        poor = (result for result in self.comparison.results if not self.comparison.is_fine(result))
        return [result for result in poor if self.good.issuperset(result.hosts)]

    @cached_property
    def _is_fast(self) -> dict[tuple[str, ...], bool]:
        results = (result for result in self.comparison.results if self.good.issuperset(result.hosts))
        return {result.hosts: self.comparison.is_fine(result) for result in results}

    def _is_mostly_fine(self, host: str) -> bool:
        results = self.partners[host].values()
        return 2 * sum(map(self.comparison.is_fine, results)) >= len(results)


def pair_tests(comparisons: list[Comparison]) -> list[PairResults]:
    return [PairResults(comparison) for comparison in comparisons if comparison.kind.is_pair_test]
