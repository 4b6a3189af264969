"""Fill one round with the pairs that teach the most, among nodes of like hardware."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpufleet.bench.groups import membership
from gpufleet.bench.runs import Run
from gpufleet.bench.survey import Survey

Pair = tuple[str, str]

_FEW_LINKS = 2  # more poor pairs of good nodes than this hint at a boundary


class Round:
    def __init__(self, hosts: Sequence[str], earlier: Sequence[Run], surveys: Sequence[Survey]) -> None:
        self._hosts = hosts
        self._place = {host: place for place, host in enumerate(hosts)}
        self._free = dict.fromkeys(hosts)
        self._pairs: list[Pair] = []
        self._met: dict[str, set[str]] = defaultdict(set)
        for one, other in (run.hosts for run in earlier):
            self._met[one].add(other)
            self._met[other].add(one)
        self._is_first = not earlier
        self._surveys = [survey for survey in surveys if survey.good]  # a test that fails everywhere sorts nobody
        self._cases = {host: case for host in hosts if (case := self._case_against(host))}
        self._good = [host for host in hosts if host not in self._cases]

    def plan(self) -> list[Pair]:
        if self._is_first:  # neighbours by name are the likeliest to share a switch
            return list(zip(self._hosts[::2], self._hosts[1::2]))
        self._try_suspects()
        self._repeat_poor_links()
        self._give_a_second_partner()
        self._map_boundaries()
        return self._pairs

    def _case_against(self, host: str) -> Survey | None:
        """The test in which the host has done worst, unless it has passed them all beyond doubt."""
        doubts = [survey for survey in self._surveys if not survey.is_beyond_doubt(host)]
        return min(doubts, key=lambda survey: survey.best.get(host, 0) / survey.comparison.typical, default=None)

    def _try_suspects(self) -> None:
        """A suspect meets two good nodes, then the suspects most like it, with which it may share a switch."""
        waiting = []
        for host, case in sorted(self._cases.items(), key=lambda entry: len(self._met[entry[0]])):
            if host in case.good or host not in case.best or len(case.good_partners(host)) < 2:
                self._pair(host, self._nearest(host, self._good))
            else:
                waiting.append(host)
        for host in sorted(waiting, key=lambda host: (bool(self._cases[host].fellows_met(host)), self._best(host))):
            self._pair(host, self._last_partners(host))
        for host in self._cases:  # where good nodes are scarce, two suspects can still clear each other
            self._pair(host, self._nearest(host, self._free))

    def _last_partners(self, host: str) -> list[str]:
        case = self._cases[host]
        fellows = [other for other in case.suspects if other in self._free and case.are_fellows(host, other)]
        fellows.sort(key=lambda other: (bool(case.fellows_met(other)), abs(case.best[other] - case.best[host])))
        if fellows and not case.fellows_met(host):
            return fellows
        unmet_groups = [other for group in case.groups if self._met[host].isdisjoint(group) for other in group]
        on_a_boundary = [other for result in case.unexplained for other in result.hosts]
        on_a_boundary.sort(
            key=lambda other: -sum(not case.comparison.is_fine(r) for r in case.partners[other].values())
        )
        return unmet_groups + on_a_boundary + fellows

    def _repeat_poor_links(self) -> None:
        for survey in self._surveys:
            for result in survey.unexplained if len(survey.unexplained) <= _FEW_LINKS else ():
                if len(result.runs) == 1 and all(host in self._free for host in result.hosts):
                    self._add(*result.hosts)

    def _give_a_second_partner(self) -> None:
        """One from the far end of the list, so that the traffic crosses the links between switches."""
        wanting = [host for count in (0, 1) for host in self._free if len(self._met[host]) == count]
        half = len(wanting) // 2
        for place, host in enumerate(wanting):
            if host in self._free:
                self._pair(host, wanting[place + half :] + wanting)
        for host in wanting:
            self._pair(host, self._free)

    def _map_boundaries(self) -> None:
        """Join neighbours that are not yet known to be fast together, until only the groups are left."""
        survey = max(self._surveys, key=lambda survey: len(survey.unexplained), default=None)
        if survey is None or len(survey.unexplained) <= _FEW_LINKS:
            return
        cluster_of = membership(survey.clusters)
        apart = {frozenset(cluster_of[host] for host in result.hosts) for result in survey.unexplained}
        hosts = [host for host in self._free if host in cluster_of]
        for one, other in zip(hosts, hosts[1:]):
            sides = frozenset((cluster_of[one], cluster_of[other]))
            if len(sides) == 2 and sides not in apart:
                self._pair(one, [other])
        for host in hosts:  # the others try the largest cluster that may yet be theirs
            own = cluster_of[host]
            larger = (cluster for index, cluster in enumerate(survey.clusters[:own]) if {own, index} not in apart)
            self._pair(host, (other for cluster in larger for other in cluster))

    def _best(self, host: str) -> float:
        return self._cases[host].best[host]

    def _nearest(self, host: str, others: Iterable[str]) -> list[str]:
        return sorted(others, key=lambda other: abs(self._place[other] - self._place[host]))

    def _pair(self, host: str, candidates: Iterable[str]) -> None:
        """With the first candidate that is free and new to the host."""
        if host in self._free:
            new = (other for other in candidates if other in self._free and other != host)
            if partner := next((other for other in new if other not in self._met[host]), None):
                self._add(host, partner)

    def _add(self, *hosts: str) -> None:
        one, other = sorted(hosts, key=self._place.__getitem__)
        del self._free[one], self._free[other]
        self._pairs.append((one, other))
