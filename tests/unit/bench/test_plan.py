import random
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.bench.criteria import Criteria
from gpufleet.bench.judge import judge
from gpufleet.bench.plan import MAX_ROUNDS, all_pairs, next_round, runs_to_repeat
from gpufleet.bench.runs import RunOutcome
from gpufleet.bench.verdicts import Verdict
from speed.planner import trials
from speed.simulated_cluster import Cluster, adaptive

NODES = st.dictionaries(st.sampled_from("abcdefghijklmn"), st.sampled_from(["h100", "a100"]))


def campaign(nccl, nodes, gb_s, **changes):
    nodes = nodes if isinstance(nodes, dict) else dict.fromkeys(nodes, "")
    runs = []
    for number in range(1, MAX_ROUNDS + 2):
        pairs = next_round(number, nodes, runs, Criteria())
        assert len({host for pair in pairs for host in pair}) == 2 * len(pairs)
        changes |= {"round": number, "by_campaign": True}
        runs += [nccl(pair, gb_s("".join(pair)), hardware=nodes[pair[0]], **changes) for pair in pairs]
        assert next_round(number, nodes, runs, Criteria()) == pairs, "a resumed campaign plans the same round"
    return runs


@given(NODES)
def test_all_pairs_covers_each_link_once_in_about_n_rounds(nodes):
    rounds = all_pairs(nodes)
    alike = [pair for pair in combinations(sorted(nodes), 2) if nodes[pair[0]] == nodes[pair[1]]]
    assert sorted(pair for pairs in rounds for pair in pairs) == alike
    assert all(len({host for pair in pairs for host in pair}) == 2 * len(pairs) for pairs in rounds)
    assert len(rounds) <= len(nodes)


@given(NODES, st.randoms(use_true_random=False))
def test_whatever_the_results_every_node_meets_like_hardware_within_four_rounds(nccl, nodes, chance):
    runs = campaign(nccl, nodes, lambda pair: chance.choice([0, 9, 21.5, 24, 24]))
    assert all(run.round <= 4 and nodes[run.hosts[0]] == nodes[run.hosts[1]] for run in runs)
    paired = {host for host in nodes if list(nodes.values()).count(nodes[host]) > 1}
    assert {host for run in runs for host in run.hosts} == paired


@pytest.mark.parametrize("gb_s", [0, 12])
@pytest.mark.parametrize("hosts", ["abc", "abcd", "abcde", "abcdefg"])
def test_a_small_cluster_finds_any_one_bad_node(nccl, hosts, gb_s):
    for bad in hosts:
        report = judge(campaign(nccl, hosts, lambda pair, bad=bad: gb_s if bad in pair else 24), Criteria(), hosts)
        assert (report.hosts(Verdict.BAD), len(report.hosts(Verdict.OK))) == ([bad], len(hosts) - 1)


@pytest.mark.parametrize("hosts", ["abcde", "abcdef", "abcdefg"])
def test_a_small_cluster_finds_any_slow_node_beside_any_that_hangs(nccl, hosts):
    for hung in hosts:
        for slow in hosts.replace(hung, ""):
            runs = campaign(nccl, hosts, lambda pair, h=hung, s=slow: 0 if h in pair else 12 if s in pair else 24)
            report = judge(runs, Criteria())
            assert (report.hosts(Verdict.BAD), report.hosts(Verdict.SUSPECT)) == (sorted([hung, slow]), [])


def test_a_healthy_cluster_takes_two_rounds_and_a_useless_build_one(nccl):
    assert [run.round for run in campaign(nccl, "abcdef", lambda pair: 24)] == [1, 1, 1, 2, 2, 2]
    assert {run.round for run in campaign(nccl, "abcdef", lambda pair: 24, outcome=RunOutcome.INVALID)} == {1}


@pytest.mark.parametrize("hosts", ["abcd", "abcde"])
def test_one_noisy_run_leaves_no_mark(nccl, hosts):
    for noisy in range(len(hosts)):
        figures = iter([24] * noisy + [9] + [24] * 20)
        assert (
            judge(campaign(nccl, hosts, lambda pair, figures=figures: next(figures)), Criteria()).status.value == "ok"
        )


def test_three_partners_are_enough_for_a_retest(nccl):
    runs = campaign(nccl, "defg", lambda pair: 12 if "f" in pair else 24)
    assert judge(runs, Criteria()).hosts(Verdict.BAD) == ["f"]


def test_a_node_that_has_left_is_not_paired_again(nccl):
    runs = [nccl("ab", 9, round=1), nccl("cd", 24, round=1)]
    assert next_round(2, dict.fromkeys("acd", ""), runs, Criteria()) == [("a", "c")]


def test_poor_results_with_one_run_are_repeated(nccl, fio):
    pairs = [nccl(pair, 9 if pair == ("a", "c") else 24) for pair in combinations("abcd", 2)]
    disks = [fio("a", 2), fio("b", 2), fio("c", 1)]
    again = runs_to_repeat(pairs + disks, Criteria())
    assert [run.hosts for run in again] == [("a", "c"), ("c",)]
    assert runs_to_repeat(pairs + disks + again, Criteria()) == []


def test_simulated_campaigns_find_the_bad_nodes():
    score = trials(adaptive, [16, 17, 33, 64] * 10 + [256])
    assert score.found_percent >= 99.5
    assert score.accused_percent <= 0.1
    assert score.rounds <= 4


@pytest.mark.parametrize("count", [30, 10])
def test_hidden_groups_make_no_node_bad(count):
    for seed in range(8):
        assert adaptive(Cluster.healthy(100, random.Random(seed)).split(count, True)).hosts(Verdict.BAD) == []
    report = adaptive(Cluster.healthy(100, random.Random(0)).split(count, False))
    assert (list(map(len, report.groups)), report.links, report.hosts(Verdict.BAD)) == ([100 - count, count], [], [])
