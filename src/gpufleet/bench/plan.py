"""Choose the pairs to test. The pairs of a round are disjoint, so they all run at once."""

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
    """The pairs of round `number`, from 1, given the earlier rounds' runs; none once there is no more to learn.

    `nodes` maps each host to its hardware.
    """
    if number > MAX_ROUNDS:
        return []
    earlier = [run for run in runs if run.tool == NCCL and len(run.hosts) == 2 and 0 < run.round < number]
    pairs: list[Pair] = []
    for hosts in _by_hardware(nodes):
        alike = set(hosts)
        theirs = [run for run in earlier if not alike.isdisjoint(run.hosts)]  # a partner may have left since
        found = pair_tests(compare(theirs, criteria))
        if found or not theirs:  # when every run was invalid, more of them won't help
            pairs += Round(hosts, theirs, found).plan()
    return pairs


def all_pairs(nodes: Mapping[str, str]) -> list[list[Pair]]:
    """Every pair of like nodes once, in n - 1 rounds for an even n and in n for an odd one."""
    rounds: dict[int, list[Pair]] = defaultdict(list)
    for hosts in _by_hardware(nodes):
        circle = len(hosts) - 1 + len(hosts) % 2  # an odd number of seats; with an even n, one host sits in the middle
        for turn in range(circle if len(hosts) > 1 else 0):
            seats = [((turn - step) % circle, (turn + step) % circle) for step in range(1, circle // 2 + 1)]
            seats += [(turn, circle)] if circle < len(hosts) else []
            rounds[turn] += [(hosts[min(pair)], hosts[max(pair)]) for pair in seats]
    return list(rounds.values())


def runs_to_repeat(runs: Iterable[ToolRun], criteria: Criteria) -> list[ToolRun]:
    """The runs to repeat before a node or a link is blamed for one poor figure."""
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
