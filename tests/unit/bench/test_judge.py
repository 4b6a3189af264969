from itertools import combinations

import pytest

from gpufleet.bench.criteria import Criteria, Floor
from gpufleet.bench.judge import judge
from gpufleet.bench.runs import RunOutcome
from gpufleet.bench.verdicts import Verdict
from gpufleet.findings import Action, Status


@pytest.fixture
def every_pair(nccl):
    return lambda hosts, gb_s, **changes: [
        nccl(pair, gb_s(pair), **changes) for pair in map("".join, combinations(hosts, 2))
    ]


def flagged(runs, **criteria):
    """Everything that is not ok, in short."""
    report = judge(runs, Criteria(**criteria))
    found = {verdict.value: "".join(report.hosts(verdict)) for verdict in Verdict if verdict is not Verdict.OK}
    found["links"] = {"".join(link.hosts): link.verdict for link in report.links}
    found["groups"] = ["".join(group) for group in report.groups]
    return {key: value for key, value in found.items() if value}


@pytest.mark.parametrize("hosts", ["abc", "abcd", "abcdefgh"])
@pytest.mark.parametrize("gb_s", [0, 18])
def test_a_bad_node_clears_its_partners(every_pair, hosts, gb_s):
    assert flagged(every_pair(hosts, lambda pair: gb_s if "b" in pair else 24)) == {"bad": "b"}


@pytest.mark.parametrize("hosts", ["abc", "abcd", "abcdefgh"])
@pytest.mark.parametrize(("gb_s", "verdict"), [(0, "bad"), (18, "slow")])
def test_a_link_blames_no_node(every_pair, hosts, gb_s, verdict):
    assert flagged(every_pair(hosts, lambda pair: gb_s if pair == "ac" else 24)) == {"links": {"ac": verdict}}


def test_one_poor_pair_is_too_little_evidence(nccl):
    assert flagged([nccl("ab", 24), nccl("cd", 24), nccl("ef", 9)]) == {"suspect": "ef"}
    assert flagged([nccl("ab", 24), nccl("cd", 24), nccl("ef", 9), nccl("ae", 24)]) == {"suspect": "f"}
    assert flagged([nccl("ab", 0)]) == {"suspect": "ab"}


def test_a_lucky_run_does_not_hide_groups_and_their_boundary_is_no_list_of_links(every_pair):
    def gb_s(pair):
        return {"ab": 24, "cd": 0, "ce": 12}.get(pair, 24 if (pair[0] in "aceg") == (pair[1] in "aceg") else 14)

    assert flagged(every_pair("abcdefghijkl", gb_s)) == {
        "groups": ["aceg", "bdfhijkl"],
        "links": {"cd": "bad", "ce": "slow"},
    }


def test_three_groups_and_a_bad_node(every_pair):
    def gb_s(pair):
        return 14 if "i" in pair or len({"abcdefghi".index(host) // 3 for host in pair}) > 1 else 24

    assert flagged(every_pair("abcdefghi", gb_s)) == {"bad": "i", "groups": ["abc", "def", "gh"]}


def test_suspects_that_have_not_met_may_be_a_group(nccl):
    runs = [nccl("ab", 24), nccl("cd", 24), *(nccl(pair, 14) for pair in ("ax", "bx", "cy", "dy"))]
    assert flagged(runs) == {"suspect": "xy"}
    assert flagged([*runs, nccl("xy", 14)]) == {"bad": "xy"}
    assert flagged([*runs, nccl("xy", 18)]) == {"suspect": "xy"}
    assert not {"bad", "suspect"} & flagged([*runs, nccl("xy", 24)]).keys()


def test_a_node_must_be_slow_inside_its_own_group(every_pair, nccl):
    runs = every_pair("abcdef", lambda pair: 24 if (pair[0] in "abc") == (pair[1] in "abc") else 14)
    assert flagged([*runs, nccl("ax", 14), nccl("bx", 14)])["suspect"] == "x"
    assert flagged([*runs, nccl("ax", 14), nccl("dx", 14)])["bad"] == "x"
    assert flagged([*runs, nccl("ax", 5), nccl("bx", 5)])["bad"] == "x"


@pytest.mark.parametrize(("gb_s", "verdict"), [(0, "bad"), (12, "suspect")])
def test_one_pass_does_not_clear_a_node_that_is_poor_with_most(every_pair, gb_s, verdict):
    assert flagged(every_pair("abcdefg", lambda pair: gb_s if "a" in pair and pair != "ab" else 24)) == {verdict: "a"}


def test_wrong_values_are_not_outweighed_by_passes(every_pair, nccl):
    runs = every_pair("abcdef", lambda pair: 24)
    assert flagged([*runs, nccl("ab", 0, wrong_values=True)]) == {"links": {"ab": "bad"}}
    assert flagged([*runs, *(nccl(pair, 0, wrong_values=True) for pair in ("ab", "ac"))]) == {"bad": "a"}
    assert flagged([nccl("a", 0, wrong_values=True)]) == {"bad": "a"}


@pytest.mark.parametrize(
    "unlike", [{"hardware": "a100"}, {"test": "alltoall"}, {"ranks": 2}, {"variant": "half"}, {"rail": "mlx5_0"}]
)
def test_only_runs_of_one_kind_are_compared(every_pair, unlike):
    assert flagged(every_pair("abcd", lambda pair: 24) + every_pair("xyz", lambda pair: 9, **unlike)) == {}


def test_the_margin_widens_on_a_noisy_fabric(nccl):
    steady, noisy = (
        [nccl(chr(0x100 + step), 100 + spread * (step - 20)) for step in range(41)] for spread in (0.1, 0.5)
    )
    assert flagged([*steady, nccl("x", 85)]) == {"suspect": "x"}
    assert flagged([*noisy, nccl("x", 85)]) == {}


def test_a_rail_names_the_nic_only_if_another_rail_passes(every_pair):
    slow, fine = (lambda pair: 9 if "c" in pair else 24), (lambda pair: 24)
    one = judge(every_pair("abcd", fine, rail="mlx5_0") + every_pair("abcd", slow, rail="mlx5_1"), Criteria())
    both = judge(every_pair("abcd", slow, rail="mlx5_0") + every_pair("abcd", slow, rail="mlx5_1"), Criteria())
    assert (one.nodes["c"].rails, one.nodes["c"].finding.action) == (("mlx5_1",), Action.REPAIR)
    assert one.nodes["c"].summary.startswith("NIC mlx5_1:")
    assert (both.nodes["c"].verdict, both.nodes["c"].rails) == (Verdict.BAD, ())


def test_a_uniformly_slow_cluster_blames_the_setup(every_pair):
    runs = every_pair("abcd", lambda pair: 12)
    (comparison,) = judge(runs, Criteria()).comparisons
    for criteria, status in (
        (Criteria(baseline={comparison.name: 24e9}), Status.WARN),
        (Criteria(floors=(Floor("all_reduce", 20e9),)), Status.FAIL),
    ):
        report = judge(runs, criteria)
        assert (report.status, report.hosts(Verdict.SUSPECT)) == (status, list("abcd"))
        assert "set-up" in report.findings[0].summary
    assert flagged(runs, baseline={comparison.name: 13e9}, floors=(Floor("all_reduce", 400e9, nodes=1),)) == {}


def test_what_half_the_nodes_share_drains_nobody(every_pair, nccl):
    for runs in (
        every_pair("abcd", lambda pair: 0),
        every_pair("abcdef", lambda pair: 24 if pair[1] in "abc" else 9),
        [nccl(host, 0, wrong_values=True) for host in "abcd"],
    ):
        report = judge(runs, Criteria())
        assert (report.status, report.hosts(Verdict.BAD)) == (Status.FAIL, [])
        assert report.findings[0].action is Action.FIX_CONFIG


def test_a_floor_catches_a_node_that_is_close_to_its_peers(nccl):
    runs = [nccl(host, gb_s) for host, gb_s in zip("abcdd", (475, 475, 475, 450, 451))]
    assert flagged(runs) == {}
    assert flagged(runs, floors=(Floor("all_reduce", 460e9),)) == {"bad": "d"}


@pytest.mark.parametrize("gb_s", [0, 0.5])
def test_a_disk_is_bad_when_it_is_poor_twice(fio, gb_s):
    runs = [fio("a", 2), fio("b", 2), fio("c", gb_s)]
    assert flagged(runs) == {"suspect": "c"}
    assert flagged([*runs, fio("c", gb_s * 1.01)]) == {"bad": "c"}
    assert flagged([*runs, fio("c", 2, by_campaign=True)]) == {}
    assert flagged([*runs[1:], fio("c", gb_s)]) == {"suspect": "c"}


def test_storage_gets_more_room(fio):
    assert flagged([fio("a", 2), fio("b", 2), fio("c", 1.65), fio("c", 1.66)]) == {"suspect": "c"}
    assert flagged([fio(host, gb_s, together=True) for host, gb_s in zip("abc", (2, 2, 0.5))]) == {}


def test_being_slow_on_a_shared_file_system_never_makes_a_node_bad(fio):
    runs = [fio(host, gb_s, shared=True) for host, gb_s in zip("abcc", (2, 2, 0.5, 0.51))]
    assert flagged(runs) == {"suspect": "c"}


def test_a_wide_run_never_makes_a_node_bad(nccl):
    report = judge([nccl("abc", 24), nccl("def", 24), nccl("ghi", 9), nccl("abcxy", 0)], Criteria())
    assert (report.hosts(Verdict.BAD), report.hosts(Verdict.SUSPECT)) == ([], list("ghixy"))
    assert "below the usual 24 GB/s" in report.findings[0].summary


def test_unknown_is_not_healthy(nccl, fio):
    assert judge([], Criteria()).status is Status.UNKNOWN
    assert judge([nccl("ab", 24)], Criteria(), "abc").nodes["c"].verdict is Verdict.UNTESTED
    assert flagged([fio("a", 2), fio("b", 2), nccl("ab", 24, outcome=RunOutcome.INVALID)]) == {"untested": "ab"}
    assert flagged([nccl("ab", 24, outcome=RunOutcome.INCOMPLETE)]) == {"untested": "ab"}


def test_a_node_is_described_by_what_it_did_with_good_partners(every_pair):
    runs = every_pair("abcde", lambda pair: 0 if "a" in pair else 12 if "b" in pair else 24)
    slow = judge(runs, Criteria()).nodes["b"]
    assert slow.summary == "all_reduce: 12 GB/s, 50% below the usual 24 GB/s, with 3 of 3 good partners"
    assert [line[:3] for line in slow.evidence] == ["b,c", "b,d", "b,e"]


def test_meeting_bad_nodes_is_no_evidence_against_a_node_across_a_boundary(every_pair, nccl):
    runs = every_pair("abcdef", lambda pair: 24 if (pair[0] in "abc") == (pair[1] in "abc") else 14)
    runs += [nccl(pair, 14) for pair in ("ax", "bx")] + [nccl(good + bad, 5) for good in "abx" for bad in "yz"]
    found = flagged(runs)
    assert (found["suspect"], found["bad"]) == ("x", "yz")


def test_one_peer_is_enough_for_a_warning(nccl):
    assert flagged([nccl("abc", 24), nccl("def", 3)]) == {"suspect": "def"}
    assert flagged([nccl("abc", 24), nccl("def", 23)]) == {}


def test_a_slow_majority_does_not_set_the_standard_unnoticed(nccl, fio):
    singles = [nccl(host, 480 if host == "a" else 100) for host in "abc"]
    pairs = [nccl(pair, 48 if pair == "ab" else 10) for pair in ("ab", "cd", "ef", "gh", "ij")]
    disks = [fio(host, 5 if host in "ab" else 1) for host in "abcde"]
    assert [flagged(runs) for runs in (singles, pairs, disks)] == [{"suspect": s} for s in ("bc", "cdefghij", "cde")]
    report = judge(singles, Criteria())
    assert "100 GB/s, below the 480 GB/s that others reach" in report.findings[0].summary
    assert flagged(singles, baseline={report.comparisons[0].name: 100e9}) == {}
    assert flagged(disks[1:]) == {}


def test_cut_off_logs_make_no_single_node_bad(nccl):
    assert flagged([nccl("a", 480), nccl("b", 480), *[nccl("c", 0, outcome=RunOutcome.INCOMPLETE)] * 2]) == {
        "suspect": "c"
    }


def test_wrong_values_in_a_wide_run_clear_no_node_until_one_is_blamed(every_pair, nccl):
    wide = nccl("abc", 0, wrong_values=True)
    assert flagged([wide, *every_pair("abcd", lambda pair: 24)]) == {"suspect": "abc"}
    assert flagged([wide, *every_pair("abcd", lambda pair: 0 if "c" in pair else 24)]) == {"bad": "c"}
