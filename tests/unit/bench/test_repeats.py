"""Old good logs beside new bad ones."""

from itertools import combinations
from random import Random

import pytest

from gpufleet.bench.criteria import Criteria, Floor
from gpufleet.bench.judge import judge, judge_results
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import FIO, CampaignJob
from gpufleet.bench.verdicts import Verdict
from gpufleet.findings import Status
from speed.tool_output import fio_json, nccl_log

PAIRS = ["".join(pair) for pair in combinations("abcde", 2)]


def suspects(runs, **criteria):
    return "".join(judge(runs, Criteria(**criteria)).hosts(Verdict.SUSPECT))


def test_the_command_names_the_node_and_both_logs(tmp_path, report):
    for pair in PAIRS:
        (tmp_path / f"old-{pair}").write_text(nccl_log(pair, 40))
        (tmp_path / f"new-{pair}").write_text(nccl_log(pair, 10 if "c" in pair else 40))
    result = report(tmp_path)
    assert [node["verdict"] for node in result["nodes"].values()] == ["ok", "ok", "suspect", "ok", "ok"]
    assert result["exit"] == 1
    assert result["nodes"]["c"]["evidence"][0] == f"a,c: 40 GB/s ({tmp_path}/old-ac), but 10 GB/s ({tmp_path}/new-ac)"


def test_old_logs_do_not_clear_a_node_that_now_hangs(tmp_path, report):
    for pair in PAIRS:
        log = nccl_log(pair, 40)
        (tmp_path / f"old-{pair}").write_text(log)
        (tmp_path / f"new-{pair}").write_text(log.partition("# Out of bounds")[0] if "c" in pair else log)
    assert [node["verdict"] for node in report(tmp_path)["nodes"].values()] == ["ok", "ok", "suspect", "ok", "ok"]


@pytest.mark.parametrize("gb_s", [0, 10, 32])
@pytest.mark.parametrize("slow", ["c", "bc", "abcde"])
@pytest.mark.parametrize("tested", [PAIRS, "abcde"], ids=["pairs", "alone"])
def test_nodes_that_have_slowed_or_crash_are_suspect_and_their_partners_are_not(nccl, tested, slow, gb_s):
    old = [nccl(hosts, 40) for hosts in tested]
    new = [nccl(hosts, gb_s if set(slow) & set(hosts) else 40) for hosts in tested]
    assert suspects(old * 2 + new) == suspects(new * 2 + old) == slow


@pytest.mark.parametrize(("old", "new"), [("ab cd ef", "ac be df ce af"), ("ab cd ef cf ad be", "ac bd ce af")])
def test_old_logs_with_other_partners_do_not_clear_a_node(nccl, old, new):
    runs = [nccl(pair, 40) for pair in old.split()] + [nccl(pair, 10 if "c" in pair else 40) for pair in new.split()]
    assert suspects(runs) == "c"


def test_one_pair_that_differs_does_not_tell_its_nodes_apart(nccl):
    assert suspects([*(nccl(pair, 40) for pair in PAIRS), nccl("bd", 10)]) == "bd"


def test_a_repeat_below_the_floor_counts_however_near_it_is(nccl):
    runs = [*(nccl(host, 470) for host in "abc"), nccl("c", 450)]
    assert (suspects(runs), suspects(runs, floors=(Floor("all_reduce", 460e9),))) == ("", "c")


@pytest.mark.parametrize(("slowed", "status"), [("", Status.OK), ("c", Status.OK), ("abc", Status.WARN)])
def test_old_logs_do_not_hide_that_the_cluster_has_sunk_below_its_baseline(nccl, slowed, status):
    old = [nccl(host, 36) for host in "abc"]
    [kind] = judge(old, Criteria()).comparisons
    report = judge([*old, *(nccl(host, 33) for host in slowed)], Criteria(baseline={kind.name: 40e9}))
    assert report.status is status


def test_a_wide_run_that_has_slowed_is_a_warning(nccl):
    report = judge([nccl("abcd", 40), nccl("abcd", 10)], Criteria())
    assert report.status is Status.WARN
    assert "repeats differ" in report.findings[0].summary


@pytest.mark.parametrize(("gb_s", "expected"), [(0.8, ""), (0.5, "c")])
def test_storage_may_vary_by_twice_the_tolerance(fio, gb_s, expected):
    assert suspects([*(fio(host, 1) for host in "abc"), fio("c", gb_s)]) == expected


@pytest.mark.parametrize("seed", range(20))
def test_noise_makes_no_healthy_node_suspect(nccl, seed):
    noise = Random(seed)
    runs = [nccl(hosts, noise.gauss(40, 1.2)) for hosts in [*PAIRS, *"abcde"] * 10]
    assert judge(runs, Criteria()).status is Status.OK


def test_a_copy_of_a_log_is_no_second_measurement(nccl):
    runs = [nccl("a", 480), nccl("b", 480), nccl("c", 100.12)]
    assert suspects([*runs, nccl("c", 100.12), nccl("c", 100.120437)]) == "c"  # JSON has more digits than text
    assert judge([*runs, nccl("c", 100.3)], Criteria()).hosts(Verdict.BAD) == ["c"]


def test_a_campaigns_own_repeat_clears_a_node(tmp_path):
    manifest = Manifest(dict.fromkeys("abc", ""), finished=True)
    for number, (host, bytes_s) in enumerate([("a", 1e9), ("b", 1e9), ("c", 2e8), ("c", 1e9)]):
        (tmp_path / f"{number}.out").write_text(fio_json(bytes_s))
        manifest.jobs.append(CampaignJob(f"{number}.out", FIO, "seq-read", (host,), exit_code=0))
    manifest.save(tmp_path)
    assert judge_results(tmp_path).status is Status.OK
