"""Choose the most useful pairs for one round, among nodes of the same hardware."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpufleet.bench.groups import membership
from gpufleet.bench.pair_results import PairResults
from gpufleet.bench.runs import ToolRun

Pair = tuple[str, str]

_FEW_LINKS = 2  # more poor pairs of good nodes than this suggest a boundary between groups


class Round:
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
