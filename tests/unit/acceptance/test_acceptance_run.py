"""Whole runs. The cluster of conftest.py asserts that no node is lent or given a job outside the reservation."""

import json
import subprocess

import pytest

from gpufleet.bench import baseline
from gpufleet.bench.acceptance import isolation, launch
from gpufleet.bench.acceptance import report as reports
from gpufleet.cli.main import main
from gpufleet.errors import UserError

DRAINED = frozenset({"DRAIN"})


def outcomes(cluster):
    return {host: result["outcome"] for host, result in cluster.results.items()}


def summary(report, host="a1"):
    return report.nodes[host].findings[0].summary


def test_a_good_node_passes_and_its_partners_are_kept_only_for_one_round(cluster):
    report = cluster.accept("a1")
    assert (outcomes(cluster), report.status.value, report.afterwards) == ({"a1": "passed"}, "ok", {"a1": "in service"})
    assert (cluster.results["a1"]["finding"], cluster.results["a1"]["report"]) == (None, report.path)
    assert [reserved for job, reserved in cluster.ran if job.test != "all_reduce"] == [["a1"], ["a1"]]
    assert [job.hosts for job, _ in cluster.ran if job.round] == [("a1", "a2"), ("a3", "a4")]
    assert "NCCL with partners     100 GB/s with a2" in report.as_text()
    assert not cluster.reservations


def test_a_gpu_that_passes_idle_checks_and_fails_under_load_does_not_return(cluster):
    cluster.miscalculating.add("a1")
    report = cluster.accept("a1")
    finding = cluster.results["a1"]["finding"]
    assert (finding["summary"], finding["action"]) == ("GPU 1 gave wrong results in float32", "repair")
    assert "serial a1-1" in finding["evidence"][0]
    assert (outcomes(cluster), report.status.exit_code, cluster.nodes["a1"].is_drained) == ({"a1": "failed"}, 2, True)
    assert {job.test for job, _ in cluster.ran} == {"survey", "load"}


def test_without_a_tool_it_is_incomplete_and_says_what_to_install(cluster):
    cluster.tools = []
    report = cluster.accept("a1")
    assert (outcomes(cluster), report.status.exit_code) == ({"a1": "incomplete"}, 3)
    assert "benchmark_accept_python, or install gpu-burn or DCGM" in summary(report)


@pytest.mark.parametrize("fault", ["slow", "corrupting"])
@pytest.mark.parametrize("count", [3, 4, 8])
def test_a_bad_network_is_blamed_on_the_node_that_has_it(cluster, fault, count):
    for bad, outcome in (("a1", "failed"), ("a2", "passed")):
        cluster.build(count)
        setattr(cluster, fault, {bad})
        cluster.accept("a1")
        assert outcomes(cluster) == {"a1": outcome}


def test_a_node_in_doubt_gets_other_partners(cluster):
    cluster.build(7)
    cluster.corrupting = {"a2", "a3", "a4"}
    cluster.accept("a1")
    assert outcomes(cluster) == {"a1": "passed"}
    assert cluster.ran[-1][1] == ["a1", "a5", "a6", "a7"]


@pytest.mark.parametrize("taken", [["a5", "a6", "a7"], ["a6", "a7"]])
def test_a_doubt_stays_if_jobs_take_the_other_partners_first(cluster, monkeypatch, taken):
    def jobs_come_first(name, hosts):
        cluster.change(*set(taken).intersection(hosts), state="ALLOCATED")
        cluster._set_nodes(name, hosts)

    cluster.build(7)
    cluster.corrupting = {"a1", "a2", "a3", "a4"}
    cluster.on_job = lambda job: "a5" in job.hosts and cluster.corrupting.clear()
    monkeypatch.setattr(isolation.reservations, "set_nodes", jobs_come_first)
    assert summary(cluster.accept("a1")).startswith("NCCL with partners")
    assert outcomes(cluster) == {"a1": "incomplete"}


def test_with_one_partner_nobody_is_blamed(cluster):
    cluster.build(2)
    cluster.corrupting = {"a2"}
    cluster.accept("a1")
    assert outcomes(cluster) == {"a1": "incomplete"}


@pytest.mark.parametrize(("named", "outcome"), [(["a1"], "passed"), (["a1", "a2", "a3", "a4", "a5"], "incomplete")])
def test_a_cluster_below_its_baseline_keeps_out_only_nodes_without_peers_in_service(
    cluster, monkeypatch, named, outcome
):
    name = "all_reduce, 4 GPUs in 2 nodes, 1 GiB, PyTorch, h100"
    monkeypatch.setattr(baseline, "load", lambda path: {name: 3e11})
    cluster.store.root.mkdir()
    cluster.store.baseline.touch()
    assert "below the baseline" in summary(cluster.accept(*named))
    assert outcomes(cluster) == dict.fromkeys(named, outcome)


@pytest.mark.parametrize(
    ("required", "outcome", "status"), [(False, "passed", "warn"), (True, "incomplete", "unknown")]
)
def test_on_a_full_cluster_no_partner_is_reserved_or_waited_for(cluster, required, outcome, status):
    cluster.change("a2", "a3", state="ALLOCATED")
    cluster.change("a4", flags=frozenset({"PLANNED"}))
    cluster.change("a5", flags=frozenset({"RESERVED"}))
    report = cluster.accept("a1", require_partner=required)
    assert (outcomes(cluster), report.status.value) == ({"a1": outcome}, status)
    assert "its network is not tested" in summary(report)
    assert cluster.results["a1"]["finding"]["summary"] == summary(report)
    assert {tuple(reserved) for _, reserved in cluster.ran} == {("a1",)}


def test_a_whole_new_cluster_is_tested_without_a_known_good_node(cluster):
    cluster.build(9)
    cluster.change(*cluster.nodes, flags=DRAINED)
    cluster.slow, cluster.miscalculating = {"a4"}, {"a7"}
    report = cluster.accept(*cluster.nodes)
    assert outcomes(cluster) == {**dict.fromkeys(cluster.nodes, "passed"), "a4": "failed", "a7": "failed"}
    assert report.as_text().startswith("ok       a[1-3,5-6,8-9]   passed   in service\n")


@pytest.mark.parametrize(("count", "gpus", "tests"), [(1, 2, ["pytorch", "pytorch"]), (3, 0, ["pytorch", "python"])])
def test_the_only_node_and_a_node_without_gpus_pass(cluster, count, gpus, tests):
    cluster.build(count, gpus)
    assert cluster.accept("a1").status.value == "ok"
    assert [job.tool for job, _ in cluster.ran] == ["survey", *tests]


@pytest.mark.parametrize("test", ["survey", "load", "all_reduce"])
def test_ctrl_c_leaves_the_node_drained(cluster, test):
    cluster.on_job = lambda job: job.test == test and cluster.stop.set()
    assert "interrupted" in summary(cluster.accept("a1"))
    assert (outcomes(cluster), cluster.nodes["a1"].is_drained, cluster.reservations) == ({"a1": "incomplete"}, True, {})


@pytest.mark.parametrize("test", ["survey", "load", "all_reduce"])
def test_a_node_that_is_drained_meanwhile_does_not_pass_and_the_reason_stays_private(cluster, test):
    cluster.on_job = lambda job: job.test == test and cluster.change("a1", flags=DRAINED, reason="user1 complains")
    report = cluster.accept("a1")
    assert outcomes(cluster) == {"a1": "incomplete"}
    assert "user1" not in json.dumps(cluster.saved(report))


def test_nodes_that_cannot_be_had_do_not_stop_the_others(cluster):
    cluster.change("a2", state="MIXED")
    cluster.refusals["borrow", "a3"] = "a3: cannot be tested: it fails its health check"
    report = cluster.accept("a1", "a2", "a3")
    assert outcomes(cluster) == {"a1": "passed"}
    assert summary(report, "a2").startswith("Jobs run on it")
    assert summary(report, "a3") == "It cannot be tested: it fails its health check"
    assert not {"a2", "a3"}.intersection(host for job, _ in cluster.ran for host in job.hosts)


def test_the_controller_hears_that_its_test_could_not_begin(cluster):
    cluster.refusals["borrow", "a1"] = "Slurm does not answer"
    cluster.accept("a1", named=False)
    assert (outcomes(cluster), cluster.results["a1"]["named"]) == ({"a1": "incomplete"}, False)


def test_a_wrong_name_changes_nothing(cluster):
    with pytest.raises(UserError, match="b1: not a compute node"):
        cluster.accept("a1", "b1")
    assert not cluster.ran


def test_the_reservation_stays_until_the_controller_has_the_node_back(cluster):
    cluster.miscalculating.add("a1")
    cluster.refusals["give-back", "a1"] = "connection refused"
    for attempt in (lambda: cluster.accept("a1", "a2"), isolation.end_dead_runs):
        with pytest.raises(UserError, match="has not taken a1 back"):
            attempt()
        assert list(cluster.reservations.values()) == [["a1"]]
    cluster.refusals.clear()
    isolation.end_dead_runs()
    assert (cluster.reservations, cluster.nodes["a1"].is_drained) == ({}, True)


def test_a_run_that_is_alive_is_neither_cleaned_up_nor_joined(cluster):
    seen = []
    cluster.on_job = lambda job: (isolation.end_dead_runs(), seen.append(summary(cluster.accept("a1"))))
    cluster.accept("a1")
    assert outcomes(cluster) == {"a1": "passed"}
    assert set(seen) == {"Another acceptance test has it. Wait for that to end"}


def test_the_report_has_what_a_vendor_asks_for_and_old_ones_make_room(cluster, monkeypatch):
    folder = cluster.store.root / "acceptance"
    folder.mkdir(parents=True)
    for name in ("2001.json", "2002.json", "2003.json"):
        (folder / name).write_bytes(bytes(100_000))
    monkeypatch.setattr(reports, "_MAX_BYTES", 250_000)
    report = cluster.accept("a1")
    saved = cluster.saved(report)
    node = saved["nodes"]["a1"]
    assert (saved["format"], saved["version"], node["driver"]) == ("gpufleet-acceptance-report", 1, "570.1")
    assert [gpu["serial"] for gpu in node["gpus"]] == ["a1-0", "a1-1"]
    assert [bool(step["figures"] and step["output"]) for step in node["steps"]] == [True] * 3
    assert sorted(path.stem for path in folder.iterdir()) == ["2002", "2003", report.run]


def test_a_disk_that_cannot_be_written_loses_no_result(cluster):
    cluster.store.root.touch()
    assert (cluster.accept("a1").path, outcomes(cluster)) == ("", {"a1": "passed"})


@pytest.mark.parametrize("time", ["0s", "10", "1d", "169h", "1.5h"])
def test_a_bad_time_is_refused(time, capsys):
    with pytest.raises(SystemExit, match="3"):
        main(["accept", "a1", "--time", time])
    assert "like 90s, 30m or 8h" in capsys.readouterr().err


def test_the_controllers_test_runs_in_a_unit_and_is_stopped_before_the_clean_up(tmp_path, monkeypatch):
    for name in ("systemd-run", "systemctl"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls; echo active\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(isolation, "end_dead_runs", lambda: subprocess.run(["systemctl", "cleaned"], check=True))
    launch.start_test("a1")
    launch.stop_test("a1")
    started, _, stopped, cleaned = (tmp_path / "calls").read_text().splitlines()
    assert started.endswith("/usr/local/bin/gpufleet accept --for-controller -- a1")
    assert {"--unit=gpufleet-accept-a1.service", f"--setenv=PATH={tmp_path}"} <= set(started.split())
    assert (stopped, cleaned) == ("systemctl stop gpufleet-accept-a1.service", "systemctl cleaned")
