"""How well four rounds of pairs find bad nodes, in a seeded simulation, beside one round and all pairs."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from math import inf

from gpufleet.bench.verdicts import BenchmarkReport, Verdict
from speed.figure import Figure
from speed.release import released_tree
from speed.simulated_cluster import Cluster, Score, adaptive, every_pair, one_round

NEEDS_CROWD = False

TRIALS = 200
SIZES = (16, 17, 32, 64, 101, 256, 1024)

_PRINT_FIGURES = "import json, speed.planner as p; print(json.dumps({f.name: f.value for f in p.measure()}))"


def measure() -> Iterator[Figure]:
    figures = list(_figures())
    yield from figures
    released = _released_figures()
    ratios = {each.name: _times_worse(each, released[each.name]) for each in figures if each.name in released}
    if lost := released.keys() - ratios.keys():
        raise SystemExit(f"These figures of the release are no longer measured: {sorted(lost)}")
    worst = max(ratios, key=ratios.__getitem__)
    detail = f"the worst of {len(ratios)} figures, on the same clusters ({worst})"
    yield Figure("planner, over 0.1.0", ratios[worst], "x", detail, at_most=1.1)


def _released_figures() -> dict[str, float]:
    """Run the release's own simulation, which has the same seeds, with the release's planner and judge."""
    with released_tree() as release:
        environment = os.environ | {"PYTHONPATH": f"{release}/lab:{release}/src"}
        output = subprocess.check_output([sys.executable, "-c", _PRINT_FIGURES], cwd=release, env=environment)
    return dict(json.loads(output))


def _times_worse(figure: Figure, released: float) -> float:
    """Less is better for a figure with an upper limit, and more is better for the others."""
    cost, reference = (figure.value, released) if figure.at_most is not None else (released, figure.value)
    if cost == reference:
        return 1
    return cost / reference if reference else inf


def _figures() -> Iterator[Figure]:
    for size in SIZES:
        score = trials(adaptive, [size] * TRIALS)
        name, detail = f"simulated, {size} nodes", f"{score.of_bad.total():,} bad nodes in {TRIALS} trials"
        yield Figure(f"{name}: bad nodes found", score.found_percent, "%", detail, at_least=99.5)
        yield Figure(f"{name}: good nodes accused", score.accused_percent, "%", at_most=0.1)
        yield Figure(f"{name}: rounds", score.rounds, "at most", at_most=4)
    for count in (30, 10):
        for scattered in (False, True):
            yield _hidden_groups(count, scattered)
    yield _groups_and_faults()
    yield from _noisy_fabric()
    for strategy in (one_round, adaptive, every_pair):
        score = trials(strategy, [64] * TRIALS)
        detail = (
            f"{score.of_bad[Verdict.SUSPECT]:,} of {score.of_bad.total():,} only suspected, "
            f"{score.accused_percent:.2f}% of good nodes accused, {score.rounds} rounds, {score.runs / TRIALS:.0f} runs"
        )
        yield Figure(f"simulated, 64 nodes, {strategy.__name__}: bad nodes found", score.found_percent, "%", detail)


def trials(strategy: Callable[[Cluster], BenchmarkReport], sizes: Sequence[int]) -> Score:
    """In each trial, from one node to a tenth of them are bad."""
    score = Score()
    for seed, size in enumerate(sizes):
        chance = random.Random(f"{size} {seed}")
        cluster = Cluster.healthy(size, chance).break_nodes(chance.randint(1, size // 10))
        score.add(cluster, strategy(cluster))
    return score


def _hidden_groups(count: int, scattered: bool) -> Figure:
    score, mapped = Score(), 0
    for seed in range(TRIALS):
        cluster = Cluster.healthy(100, random.Random(seed)).split(count, scattered)
        report = adaptive(cluster)
        score.add(cluster, report)
        mapped += len(report.groups) == 2 and cluster.apart in map(set, report.groups)
    layout = "scattered" if scattered else "in order"
    detail = f"{score.of_good[Verdict.SUSPECT]} suspects, groups exact in {mapped} of {TRIALS} trials"
    name = f"simulated, hidden groups of {100 - count} + {count}, {layout}: called bad"
    return Figure(name, score.of_good[Verdict.BAD], "nodes", detail, at_most=0)


def _noisy_fabric() -> Iterator[Figure]:
    """All pairs of 17 nodes, with a fifth of the links poor. Then one node has three quarters of its links poor."""
    accused = named = 0
    for seed in range(TRIALS):
        cluster = Cluster.healthy(17, random.Random(seed)).slow_down_links(0.2)
        accused += len(cluster.hosts) - len(every_pair(cluster).hosts(Verdict.OK))
        culprit = cluster.hosts[0]
        named += every_pair(cluster.slow_down_links(0.7, of=culprit)).nodes[culprit].verdict is not Verdict.OK
    yield Figure("simulated, noisy fabric: good nodes accused", 100 * accused / (17 * TRIALS), "%", at_most=0.1)
    yield Figure("simulated, noisy fabric: the node in most poor links named", 100 * named / TRIALS, "%", at_least=85)


def _groups_and_faults() -> Figure:
    score = Score()
    for seed in range(TRIALS):
        cluster = Cluster.healthy(100, random.Random(seed)).split(30, scattered=True).break_nodes(5)
        score.add(cluster, adaptive(cluster))
    detail = f"{score.found_percent:.1f}% of bad nodes found, {score.of_bad[Verdict.OK]} called ok"
    name = "simulated, hidden groups of 70 + 30, scattered, with 5 bad nodes: good nodes called bad"
    return Figure(name, score.of_good[Verdict.BAD], "nodes", detail, at_most=0)
