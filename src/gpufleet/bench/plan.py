"""Choose the pairs to test. The pairs of a round share no node, so they all run at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gpufleet.bench.compare import compare
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.pair_results import PairResults, membership
from gpufleet.bench.runs import NCCL, ToolRun
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import natural_key

Pair = tuple[str, str]

MAX_ROUNDS = 4

_FEW_LINKS = 2  # more poor pairs of good nodes than this suggest a boundary between groups


def next_round(number: int, nodes: Mapping[str, str], runs: Iterable[ToolRun], criteria: Criteria) -> list[Pair]:
    """Return the pairs of round `number` (from 1), given the earlier runs. An empty list ends the pair tests.

    `nodes` maps each host to its hardware.
    """
    if number > MAX_ROUNDS:
        return []
    earlier = [run for run in runs if run.tool == NCCL and len(run.hosts) == 2 and 0 < run.round < number]
    pairs: list[Pair] = []
    for hosts in _by_hardware(nodes):
        alike = set(hosts)
        theirs = [run for run in earlier if not alike.isdisjoint(run.hosts)]  # a partner may have left the campaign
        found = [PairResults(each) for each in compare(theirs, criteria) if each.kind.is_pair_test]
        if found or not theirs:  # if every run was invalid, more runs will not help
            pairs += _Round(hosts, theirs, found).plan()
    return pairs


def all_pairs(nodes: Mapping[str, str]) -> list[list[Pair]]:
    """Pair all nodes of the same hardware with each other, in n - 1 rounds for an even n, or n for an odd n."""
    rounds: dict[int, list[Pair]] = defaultdict(list)
    for hosts in _by_hardware(nodes):
        # round robin: an odd number of seats, and with an even n one host in the middle
        circle = len(hosts) - 1 + len(hosts) % 2
        for turn in range(circle if len(hosts) > 1 else 0):
            seats = [((turn - step) % circle, (turn + step) % circle) for step in range(1, circle // 2 + 1)]
            seats += [(turn, circle)] if circle < len(hosts) else []
            rounds[turn] += [(hosts[min(pair)], hosts[max(pair)]) for pair in seats]
    return list(rounds.values())


def runs_to_repeat(runs: Iterable[ToolRun], criteria: Criteria) -> list[ToolRun]:
    """Return the poor runs that were measured only once. They are repeated before a node or link is called bad."""
    doubtful = []
    for comparison in compare(runs, criteria):
        if comparison.kind.is_pair_test:
            doubtful += PairResults(comparison).poor_links
        elif comparison.typical and not comparison.kind.together:
            doubtful += [result for result in comparison.results if not comparison.is_fine(result)]
    return [result.runs[0] for result in doubtful if len(result.runs) == 1]


def _by_hardware(nodes: Mapping[str, str]) -> list[list[str]]:
    return list(grouped((nodes[host], host) for host in sorted(nodes, key=natural_key)).values())


class _Round:
    """Chooses the most useful pairs for one round, among nodes of the same hardware."""

    def __init__(self, hosts: Sequence[str], earlier: Sequence[ToolRun], pair_tests: Sequence[PairResults]) -> None:
        self._hosts = hosts
        self._place = {host: place for place, host in enumerate(hosts)}
        self._free = dict.fromkeys(hosts)
        self._pairs: list[Pair] = []
        self._met: dict[str, set[str]] = defaultdict(set)
        for one, other in (run.hosts for run in earlier):
            self._met[one].add(other)
            self._met[other].add(one)
        self._is_first = not earlier
        # A test that fails everywhere gives no information about nodes.
        self._tests = [each for each in pair_tests if each.good]
        self._worst_tests = {host: worst for host in hosts if (worst := self._worst_test(host))}
        self._good = [host for host in hosts if host not in self._worst_tests]

    def plan(self) -> list[Pair]:
        if self._is_first:  # nodes with adjacent names probably share a switch
            return list(zip(self._hosts[::2], self._hosts[1::2]))
        self._pair_suspects()
        self._repeat_poor_links()
        self._give_a_second_partner()
        self._map_boundaries()
        return self._pairs

    def _worst_test(self, host: str) -> PairResults | None:
        """Return the test in which the host did worst, or None if it clearly passed them all."""
        doubts = [test for test in self._tests if not test.passed_clearly(host)]
        return min(doubts, key=lambda test: test.best.get(host, 0) / test.comparison.typical, default=None)

    def _pair_suspects(self) -> None:
        """Pair each suspect with two good nodes, then with similar suspects, which may share its switch."""
        waiting = {}
        for host, worst in sorted(self._worst_tests.items(), key=lambda entry: len(self._met[entry[0]])):
            if host in worst.good or host not in worst.best or len(worst.good_partners(host)) < 2:
                self._pair(host, self._nearest(host, self._good))
            else:
                waiting[host] = bool(worst.similar_partners(host)), worst.best[host]
        for host in sorted(waiting, key=waiting.__getitem__):
            self._pair(host, self._last_partners(host))
        for host in self._worst_tests:  # if no good node is free, two suspects can still clear each other
            self._pair(host, self._nearest(host, self._free))

    def _last_partners(self, host: str) -> list[str]:
        worst = self._worst_tests[host]
        similar = [other for other in worst.suspects if other in self._free and worst.are_similar(host, other)]
        similar.sort(key=lambda other: (bool(worst.similar_partners(other)), abs(worst.best[other] - worst.best[host])))
        if similar and not worst.similar_partners(host):
            return similar
        unmet_groups = [other for group in worst.groups if self._met[host].isdisjoint(group) for other in group]
        on_a_boundary = [other for result in worst.unexplained for other in result.hosts]
        on_a_boundary.sort(
            key=lambda other: -sum(not worst.comparison.is_fine(r) for r in worst.partners[other].values())
        )
        return unmet_groups + on_a_boundary + similar

    def _repeat_poor_links(self) -> None:
        for test in self._tests:
            for result in test.unexplained if len(test.unexplained) <= _FEW_LINKS else ():
                if len(result.runs) == 1 and all(host in self._free for host in result.hosts):
                    self._add(*result.hosts)

    def _give_a_second_partner(self) -> None:
        """Prefer a partner far away in the list, so that the traffic crosses the links between switches."""
        need_partner = [host for count in (0, 1) for host in self._free if len(self._met[host]) == count]
        half = len(need_partner) // 2
        for place, host in enumerate(need_partner):
            if host in self._free:
                self._pair(host, need_partner[place + half :] + need_partner)
        for host in need_partner:
            self._pair(host, self._free)

    def _map_boundaries(self) -> None:
        """Pair adjacent nodes that are not yet known to be fast together, to find the groups."""
        test = max(self._tests, key=lambda test: len(test.unexplained), default=None)
        if test is None or len(test.unexplained) <= _FEW_LINKS:
            return
        cluster_of = membership(test.clusters)
        apart = {frozenset(cluster_of[host] for host in result.hosts) for result in test.unexplained}
        hosts = [host for host in self._free if host in cluster_of]
        for one, other in zip(hosts, hosts[1:]):
            sides = frozenset((cluster_of[one], cluster_of[other]))
            if len(sides) == 2 and sides not in apart:
                self._pair(one, [other])
        for host in hosts:  # pair the other nodes with the largest cluster that they may belong to
            own = cluster_of[host]
            larger = (cluster for index, cluster in enumerate(test.clusters[:own]) if {own, index} not in apart)
            self._pair(host, (other for cluster in larger for other in cluster))

    def _nearest(self, host: str, others: Iterable[str]) -> list[str]:
        return sorted(others, key=lambda other: abs(self._place[other] - self._place[host]))

    def _pair(self, host: str, candidates: Iterable[str]) -> None:
        """Pair the host with the first free candidate that it has not been paired with before."""
        if host in self._free:
            new = (other for other in candidates if other in self._free and other != host)
            if partner := next((other for other in new if other not in self._met[host]), None):
                self._add(host, partner)

    def _add(self, *hosts: str) -> None:
        one, other = sorted(hosts, key=self._place.__getitem__)
        del self._free[one], self._free[other]
        self._pairs.append((one, other))
