"""Sort the nodes of one pair test into good nodes, suspects and groups. Both the planner and the judge use this.

The nodes of a group are fast with each other and slow with other groups, as nodes on different switches can be.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from gpufleet.bench.compare import Comparison, Result
from gpufleet.common.hostlist import natural_key

_IsFast = Mapping[tuple[str, ...], bool]  # for each pair that was tested

_SHARE_PLACED = 0.75  # if the groups hold a smaller share of the nodes, they are not reported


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
        return _clusters_of([host for host in self.partners if host in self.good], self._is_fast)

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
        return _separated_groups(self.clusters, self._is_fast) if len(self.unexplained) > 1 else []

    @property
    def poor_links(self) -> list[Result]:
        """The unexplained results, except those that are only slow across a boundary between groups."""
        group_of = membership(self.groups)
        return [result for result in self.unexplained if not (result.figure and crosses(result.hosts, group_of))]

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


def _clusters_of(hosts: Sequence[str], is_fast: _IsFast) -> list[list[str]]:
    """Put the nodes of each fast pair in one cluster, unless their results differ with most common partners.

    Without that check, one lucky run across a boundary would merge two groups.
    """
    bit = {host: 1 << index for index, host in enumerate(hosts)}
    fast, slow = dict.fromkeys(hosts, 0), dict.fromkeys(hosts, 0)
    for (one, other), passed in is_fast.items():
        met = fast if passed else slow
        met[one] |= bit[other]
        met[other] |= bit[one]
    cluster_of = {host: [host] for host in hosts}
    for (one, other), passed in is_fast.items():
        if not passed or cluster_of[one] is cluster_of[other]:
            continue
        agreed = (fast[one] & fast[other]) | (slow[one] & slow[other])
        disagreed = (fast[one] & slow[other]) | (slow[one] & fast[other])
        if bin(agreed).count("1") >= bin(disagreed).count("1"):
            smaller, larger = sorted((cluster_of[one], cluster_of[other]), key=len)
            larger += smaller
            cluster_of.update(dict.fromkeys(smaller, larger))
    clusters = [sorted(cluster, key=natural_key) for host, cluster in cluster_of.items() if cluster[0] == host]
    return sorted(clusters, key=lambda cluster: (-len(cluster), natural_key(cluster[0])))


def _separated_groups(clusters: Sequence[list[str]], is_fast: _IsFast) -> list[list[str]]:
    """Return the clusters that were measured to be slow with each other. Untested pairs do not separate clusters."""
    index_of = membership(clusters)
    slow_lead: Counter[frozenset[int]] = Counter()
    on_a_boundary: dict[int, set[str]] = defaultdict(set)
    for pair, passed in is_fast.items():
        sides = frozenset(index_of[host] for host in pair)
        slow_lead[sides] += -1 if passed else 1
        for host in pair if len(sides) == 2 and not passed else ():
            on_a_boundary[index_of[host]].add(host)
    kept: list[int] = []
    for index in range(len(clusters)):
        if len(on_a_boundary[index]) > 1 and all(slow_lead[frozenset((index, other))] > 0 for other in kept):
            kept.append(index)
    groups = sorted((clusters[index] for index in kept), key=lambda group: natural_key(group[0]))
    return groups if len(groups) > 1 and sum(map(len, groups)) >= _SHARE_PLACED * len(index_of) else []


def membership(groups: Sequence[Sequence[str]]) -> dict[str, int]:
    return {host: index for index, group in enumerate(groups) for host in group}


def crosses(pair: Sequence[str], group_of: Mapping[str, int]) -> bool:
    one, other = pair
    return one in group_of and other in group_of and group_of[one] != group_of[other]
