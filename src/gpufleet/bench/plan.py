"""Choose the pairs to test. The pairs of a round share no node, so they all run at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from gpufleet.bench.compare import compare
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.groups import crosses, membership
from gpufleet.bench.pair_results import PairResults, pair_tests
from gpufleet.bench.pairing import Pair, Round
from gpufleet.bench.runs import NCCL, ToolRun
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import natural_key

MAX_ROUNDS = 4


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
        found = pair_tests(compare(theirs, criteria))
        if found or not theirs:  # if every run was invalid, more runs will not help
            pairs += Round(hosts, theirs, found).plan()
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
            pair_test = PairResults(comparison)
            group_of = membership(pair_test.groups)
            doubtful += [each for each in pair_test.unexplained if not (each.figure and crosses(each.hosts, group_of))]
        elif comparison.typical and not comparison.kind.together:
            doubtful += [result for result in comparison.results if not comparison.is_fine(result)]
    return [result.runs[0] for result in doubtful if len(result.runs) == 1]


def _by_hardware(nodes: Mapping[str, str]) -> list[list[str]]:
    return list(grouped((nodes[host], host) for host in sorted(nodes, key=natural_key)).values())
