"""A cluster of numbers, on which the real planner and judge run whole campaigns."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

from gpufleet.bench.criteria import Criteria
from gpufleet.bench.judge import judge
from gpufleet.bench.plan import all_pairs, next_round
from gpufleet.bench.runs import NCCL, Point, RunOutcome, ToolRun
from gpufleet.bench.verdicts import BenchmarkReport, Verdict

INSIDE_GB_S = 23.5
ACROSS_GB_S = 14.4
NOISE = 0.03  # the standard deviation of every run


@dataclass
class Cluster:
    hosts: list[str]
    chance: random.Random
    speeds: dict[str, float] = field(default_factory=dict)  # of the bad nodes, as a share; 0 is a crash
    apart: set[str] = field(default_factory=set)  # a second group, which no inventory names
    poor_links: set[frozenset[str]] = field(default_factory=set)

    @classmethod
    def healthy(cls, size: int, chance: random.Random) -> Cluster:
        return cls([f"n{number:04}" for number in range(size)], chance)

    def break_nodes(self, count: int) -> Cluster:
        """A third crash, a third are slower by exactly 20%, which is the hardest to see, and a third by more."""
        for host in self.chance.sample(self.hosts, count):
            self.speeds[host] = self.chance.choice((0, 0.8, self.chance.uniform(0.1, 0.8)))
        return self

    def split(self, count: int, scattered: bool) -> Cluster:
        self.apart = set(self.chance.sample(self.hosts, count) if scattered else self.hosts[-count:])
        return self

    def slow_down_links(self, share: float, of: str = "") -> Cluster:
        """Each link of the cluster, or of one node, has this chance to be poor."""
        links = (pair for pair in combinations(self.hosts, 2) if not of or of in pair)
        self.poor_links |= {frozenset(pair) for pair in links if self.chance.random() < share}
        return self

    def run(self, pairs: Iterable[tuple[str, str]], number: int) -> list[ToolRun]:
        return [self._run(pair, number) for pair in pairs]

    def _run(self, pair: tuple[str, str], number: int) -> ToolRun:
        is_poor = len(self.apart.intersection(pair)) == 1 or frozenset(pair) in self.poor_links
        link = ACROSS_GB_S if is_poor else INSIDE_GB_S
        gb_s = link * min(self.speeds.get(host, 1) for host in pair) * self.chance.gauss(1, NOISE)
        outcome, points = (RunOutcome.PASS, (Point(2**30, gb_s, gb_s * 1e9),)) if gb_s else (RunOutcome.FAIL, ())
        return ToolRun(
            "simulated",
            NCCL,
            "all_reduce",
            outcome,
            hosts=pair,
            ranks=16,
            round=number,
            by_campaign=True,
            points=points,
        )


def adaptive(cluster: Cluster, most_rounds: int = 100) -> BenchmarkReport:
    """It is the planner that must stop, so the default limit is no limit."""
    nodes, runs = dict.fromkeys(cluster.hosts, ""), list[ToolRun]()
    for number in range(1, most_rounds + 1):
        pairs = next_round(number, nodes, runs, Criteria())
        if not pairs:
            break
        runs += cluster.run(pairs, number)
    return judge(runs, Criteria(), nodes)


def one_round(cluster: Cluster) -> BenchmarkReport:
    return adaptive(cluster, most_rounds=1)


def every_pair(cluster: Cluster) -> BenchmarkReport:
    rounds = enumerate(all_pairs(dict.fromkeys(cluster.hosts, "")), 1)
    return judge([run for number, pairs in rounds for run in cluster.run(pairs, number)], Criteria(), cluster.hosts)


@dataclass
class Score:
    of_bad: Counter[Verdict] = field(default_factory=Counter)
    of_good: Counter[Verdict] = field(default_factory=Counter)
    rounds: int = 0
    runs: int = 0

    def add(self, cluster: Cluster, report: BenchmarkReport) -> None:
        for host, node in report.nodes.items():
            (self.of_bad if host in cluster.speeds else self.of_good)[node.verdict] += 1
        self.rounds = max(self.rounds, *(run.round for run in report.runs))
        self.runs += len(report.runs)

    @property
    def found_percent(self) -> float:
        """Only the verdict `bad` counts."""
        return 100 * self.of_bad[Verdict.BAD] / sum(self.of_bad.values())

    @property
    def accused_percent(self) -> float:
        """Every verdict but `ok` counts."""
        return 100 * (1 - self.of_good[Verdict.OK] / sum(self.of_good.values()))
