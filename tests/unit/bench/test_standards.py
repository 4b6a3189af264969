"""What a figure is compared with, and what the report says when there is nothing."""

import json
from dataclasses import replace
from itertools import combinations
from random import Random

import pytest

from gpufleet.bench.criteria import Criteria, Floor, Wiring
from gpufleet.bench.judge import judge
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import NCCL, CampaignJob, Point
from gpufleet.bench.verdicts import Verdict
from gpufleet.common import convert
from speed.simulated_cluster import Cluster, adaptive, every_pair
from speed.tool_output import fio_json, nccl_log

H100 = Wiring(gpus=8, nvlinks=18, nvswitch=True, ports=8, port_rate_gbps=400)


@pytest.mark.parametrize(
    ("hosts", "changes", "gb_s"),
    [
        ("a", {}, 450),
        ("ab", {}, 400),
        ("ab", {"ranks": 2}, 50),
        ("ab", {"rail": "mlx5_0"}, 50),
        ("ab", {"settings": ("NCCL_IB_HCA=mlx5_0:1,mlx5_4:1",)}, 100),
        ("ab", {"test": "alltoall"}, 93.75),
        ("ab", {"test": None, "could_be": ("all_reduce",)}, 400),
        ("ab", {"test": None, "could_be": ("alltoall", "gather")}, None),
        ("ab", {"test": "sendrecv"}, None),
        ("ab", {"is_split": True}, None),
        ("ab", {"ranks": 32}, None),
        ("ab", {"points": (Point(2**27, 1, 1e9),)}, None),
    ],
)
def test_what_the_links_carry(nccl, hosts, changes, gb_s):
    capacity = H100.capacity(nccl(hosts, 1, **changes))
    assert (capacity and capacity.bytes_s / 1e9) == gb_s


def test_gpus_that_pcie_may_join_are_not_judged(nccl):
    assert replace(H100, nvswitch=False).capacity(nccl("a", 20)) is None


@pytest.mark.parametrize(("gb_s", "status", "note"), [(370, "ok", ""), (470, "ok", "Tree"), (150, "warn", "")])
def test_a_lone_run_is_compared_with_the_profile(tmp_path, report, gb_s, status, note):
    (log := tmp_path / "log").write_text(nccl_log("ab", gb_s, gpus=8))
    assert report(log)["summary"] == "2 nodes ok; 1 of 1 run passed; speed was not judged"
    result = report(log, "--profile", "h100x8")
    assert (result["status"], "not judged" in result["summary"]) == (status, False)
    assert [note in each for each in result["notes"]] == [True] * bool(note)


def test_a_sites_own_profile(tmp_path, report):
    (log := tmp_path / "log").write_text(nccl_log("ab", 90, gpus=8) + fio_json(1e9))
    (tmp_path / "hardware.yml").write_text("gpufleet_profiles: {h100x8: {ports: 2}}")
    result = report(log, "--profile", "h100x8", "--profiles", tmp_path / "hardware.yml")
    assert (result["status"], result["summary"][-29:]) == ("ok", "speed was not judged in 1 run")
    assert "Use one of" in report(log, "--profile", "h100")["error"]


def test_a_fleet_that_is_equally_slow_is_suspect_unless_the_site_accepts_that(nccl):
    runs = [nccl(pair, 90, hardware="h100x8/east") for pair in ("ab", "cd", "ac", "bd")]
    criteria = convert.from_json(Criteria, convert.to_json(Criteria(wiring={"h100x8": H100})))
    assert judge(runs, criteria).hosts(Verdict.SUSPECT) == list("abcd")
    assert judge(runs, replace(criteria, floors=(Floor("all_reduce", 80e9),))).status.value == "ok"


def campaign(folder, gb_s, settings, logged=""):
    folder.mkdir()
    lines = "".join(f"{host}:1:1 [0] NCCL INFO {logged}\n" for host in "ab")
    (folder / "log").write_text(nccl_log("ab", gb_s).replace("#       size", f"{lines}#  size"))
    job = CampaignJob("log", NCCL, "all_reduce", ("a", "b"), exit_code=0, settings=settings)
    Manifest(dict.fromkeys("ab", "h100"), [job], finished=True).save(folder)
    return folder


def test_the_first_releases_baseline_holds_for_its_results_and_not_for_other_settings(tmp_path, report):
    old = campaign(tmp_path / "old", 60, (), "NCCL_PROTO set by environment to LL")
    manifest = json.loads((old / "manifest.json").read_text())
    del manifest["jobs"][0]["settings"], manifest["criteria"]["wiring"]
    (old / "manifest.json").write_text(json.dumps(manifest))
    figures = {"all_reduce, 2 GPUs in 2 nodes, 1 GiB, float sum, h100": 60e9}
    (saved := tmp_path / "saved").write_text(
        json.dumps({"format": "gpufleet-baseline", "version": 1, "bytes_s": figures})
    )
    assert report(old, "--baseline", saved)["status"] == "ok"

    ring = campaign(tmp_path / "ring", 40, ("NCCL_ALGO=Ring", "NCCL_DEBUG=INFO"))
    result = report(ring, "--baseline", saved, "--save-baseline", saved)
    assert result["comparisons"][0]["baseline_bytes_s"] is None
    assert "other settings" in result["findings"][0]["summary"]
    assert report(ring, "--baseline", saved)["status"] == "ok"

    by_module = campaign(tmp_path / "module", 20, ("NCCL_ALGO=Ring",), "NCCL_ALGO set by environment to Tree")
    assert "other settings" in report(by_module, "--baseline", saved)["findings"][0]["summary"]


def test_runs_with_other_settings_are_no_repeats(read):
    tree = "+ mpirun -x NCCL_ALGO=Tree -x NCCL_DEBUG=WARN all_reduce_perf -b 8\n"
    runs = read(f"+ export NCCL_PROTO=Simple\n{tree}{nccl_log('ab', 60)}{nccl_log('ab', 40)}")
    assert [run.settings for run in runs] == [("NCCL_ALGO=Tree", "NCCL_PROTO=Simple"), ("NCCL_PROTO=Simple",)]
    assert judge(runs, Criteria()).status.value == "ok"


@pytest.mark.parametrize(("paths", "doubted"), [(("/a", "/a"), False), (("/a", "/b"), True), (("data", "data"), True)])
def test_fio_results_that_may_come_from_different_file_systems(read, paths, doubted):
    logs = (fio_json(rate).replace('"rw"', f'"directory": "{path}", "rw"') for rate, path in zip((2e9, 1e8), paths))
    findings = judge(read("".join(logs)), Criteria()).findings
    assert ["different file systems" in each.summary for each in findings] == [doubted] * (1 + doubted)


def test_a_node_in_12_poor_links_of_16_is_suspect_where_the_median_node_has_4():
    cluster = Cluster.healthy(17, Random(1))
    culprit, *others = cluster.hosts
    links = [(culprit, other) for other in others[:12]] + Random(1).sample(list(combinations(others, 2)), 23)
    cluster.poor_links = set(map(frozenset, links))
    report = every_pair(cluster)
    assert (len(report.links), len(report.hosts(Verdict.OK)), report.hosts(Verdict.SUSPECT)) == (35, 16, [culprit])
    assert "12 of its 16 links are poor" in report.nodes[culprit].summary


@pytest.mark.parametrize("share", [0, 0.05, 0.2])
def test_noise_alone_singles_out_no_node(share):
    for seed in range(10):
        assert len(every_pair(Cluster.healthy(17, Random(seed)).slow_down_links(share)).hosts(Verdict.OK)) == 17
    assert len(adaptive(Cluster.healthy(32, Random(1))).hosts(Verdict.OK)) == 32


def test_a_path_that_changes_from_job_to_job_does_not_keep_peers_apart(read):
    traced = "+ NCCL_LOG=./logs/7.txt NCCL_TOPO_FILE=/proc/self/fd/58 NCCL_GRAPH_FILE=/a NCCL_NET_PLUGIN=/b\n"
    assert read(traced + nccl_log("ab"))[0].settings == ("NCCL_GRAPH_FILE=/a", "NCCL_NET_PLUGIN=/b")


def test_a_fio_job_that_failed_is_not_excused_by_another_file_system(read):
    assert judge(read(fio_json(2e9) + fio_json(1e8, error=5)), Criteria()).findings == []
