"""Find groups of nodes that are fast inside and slow across, as nodes on different switches can be."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gpufleet.common.hostlist import natural_key

IsFast = Mapping[tuple[str, ...], bool]  # for each pair that was tested

_SHARE_PLACED = 0.75  # if the groups hold a smaller share of the nodes, they are not reported


def clusters_of(hosts: Sequence[str], is_fast: IsFast) -> list[list[str]]:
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


def separated_groups(clusters: Sequence[list[str]], is_fast: IsFast) -> list[list[str]]:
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
