"""Campaigns on the lab's Slurm, with real fio, real throttles, and stand-ins for nccl-tests."""

import io
import json
import os
import signal
import subprocess
import tarfile

import pytest

from .health_service import draining

PLAYBOOK = "playbooks/benchmark.yml"
STATE = "/var/lib/gpufleet/benchmark"
METRICS = "/var/lib/gpufleet/metrics/benchmark.prom"
OUR_JOBS = "squeue --noheader --name gpufleet-benchmark --format %i"
PAIRS = {"shape": "pairs", "gpus": 1, "min_size": "1M", "max_size": "1M", "iterations": 2}

thorough = pytest.mark.thorough


@pytest.fixture
def ctl(node, lab, eventually):
    """The controller. Afterwards, no job is left and no verdict is remembered."""
    host = node("ctl")
    yield host
    host.run("scancel --name theirs; scontrol delete ReservationName=theirs")
    eventually(lambda: not host.check_output("squeue --noheader"))
    host.run(f"rm -f {STATE}/standing.json {METRICS}; gpufleet release --skip-benchmark {' '.join(lab.gpu_nodes)}")


@pytest.fixture
def play(lab, ctl, tmp_path):
    """Run the playbook with benchmark_* variables. Returns how it ended, and the report that it wrote."""

    def run(*arguments, test=None, **options):
        if test:
            options.update(suite="test", suites={"test": test})
        variables = {f"benchmark_{name}": value for name, value in {"results_dir": str(tmp_path), **options}.items()}
        played = lab.play(PLAYBOOK, *arguments, variables=variables)
        reports = sorted(tmp_path.glob("*/report.json"))
        assert reports, played.stdout
        return played, json.loads(reports[-1].read_text())

    return run


def benchmark(ctl, flags=""):
    result = ctl.run(f"gpufleet benchmark --json {flags}")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def not_ok(report):
    assert "nodes" in report, report
    return {host: node["verdict"] for host, node in report["nodes"].items() if node["verdict"] != "ok"}


def start_users_job(lab, ctl, eventually, host):
    lab.as_user("user1", f"sbatch --job-name theirs --nodelist {host} --output /dev/null --wrap 'sleep 600'")
    eventually(lambda: ctl.check_output("squeue --noheader --name theirs --format %T") == "RUNNING")


def is_drained(ctl, host):
    return "DRAIN" in ctl.check_output(f"scontrol show node {host} | grep State=")


def test_the_playbook_names_a_throttled_node_and_one_that_lost_a_gpu(lab, ctl, play, tmp_path):
    lab.inject("gpu2", "xid79")
    lab.inject("gpu4", "slow-link")
    played, report = play()
    assert not_ok(report) == {"gpu2": "bad", "gpu4": "bad"}
    assert played.returncode != 0
    assert played.stdout.index("round 1") < played.stdout.index("simulated") < played.stdout.index("nodes: gpu[2,4]")
    assert 'gpufleet_benchmark_node_verdict{slurm_node="gpu4",verdict="bad"} 1' in ctl.file(METRICS).content_string
    (folder,) = tmp_path.iterdir()
    again = subprocess.run(["gpufleet", "report", "--json", folder], capture_output=True, check=False)
    assert json.loads(again.stdout)["nodes"] == report["nodes"]
    assert not list(folder.glob(".*"))


def test_a_slow_disk_is_found_and_no_scratch_is_left(lab, node, ctl):
    lab.inject("gpu3", "slow-disk")
    assert not_ok(benchmark(ctl, "--suite lab-storage")) == {"gpu3": "bad"}
    assert "gpufleet-scratch" not in node("gpu3").check_output("ls /var/tmp")


def test_a_hang_is_cancelled_and_counts_against_the_node(lab, ctl, play):
    lab.inject("gpu1", "nccl-hang")
    _, report = play("--limit", "!gpu5", test={"nccl": [{**PAIRS, "time_limit_s": 6}]})
    assert not_ok(report) == {"gpu1": "bad"}
    assert "hung" in report["nodes"]["gpu1"]["summary"]
    assert "gpu5" not in report["nodes"]


def test_a_node_on_sockets_is_named_with_its_cause(lab, ctl):
    lab.inject("gpu3", "nccl-on-sockets")
    report = benchmark(ctl, "--suite lab-network")
    assert not_ok(report) == {"gpu3": "bad"}
    assert report["nodes"]["gpu3"]["summary"].startswith("NCCL uses TCP sockets")


def test_a_node_without_gpudirect_is_suspect(lab, ctl):
    lab.inject("gpu2", "gpudirect-missing")
    report = benchmark(ctl, "--suite lab-network")
    assert (report["status"], not_ok(report)) == ("warn", {"gpu2": "suspect"})
    assert "GPUDirect" in report["nodes"]["gpu2"]["summary"]
    assert {tuple(run["settings"]) for run in report["runs"]} == {("NCCL_ALGO=Ring",)}


@thorough
def test_a_fleet_that_is_all_on_sockets_does_not_pass(lab, ctl):
    for host in lab.gpu_nodes:
        lab.inject(host, "nccl-on-sockets")
    assert not_ok(benchmark(ctl, "--suite lab-network")) == dict.fromkeys(lab.gpu_nodes, "suspect")


def test_all_pairs_find_one_cut_link(lab, ctl):
    lab.inject("gpu2", "cut-link:gpu4")
    report = benchmark(ctl, "--suite lab-network --all-pairs --among gpu[1-4]")
    assert [(link["hosts"], link["verdict"]) for link in report["links"]] == [(["gpu2", "gpu4"], "bad")]
    assert not_ok(report) == {}


def test_ctrl_c_ends_our_jobs_only_and_the_campaign_resumes(lab, ctl, play, eventually, repository):
    start_users_job(lab, ctl, eventually, "gpu5")
    pipe = subprocess.PIPE
    argv = ["ansible-playbook", PLAYBOOK]
    with subprocess.Popen(argv, cwd=repository, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as playbook:
        try:
            assert any("round 2" in line for line in playbook.stdout)
            os.killpg(playbook.pid, signal.SIGINT)
            playbook.wait(timeout=20)
        finally:
            playbook.kill()
    eventually(lambda: ctl.run(f"flock --nonblock {STATE}/lock true").succeeded and not ctl.check_output(OUR_JOBS))
    assert ctl.check_output("squeue --noheader --name theirs --format %T") == "RUNNING"

    played, report = play(resume=True)
    assert (played.returncode, report["status"]) == (0, "ok"), played.stdout
    assert sorted(report["nodes"]) == ["gpu1", "gpu2", "gpu3", "gpu4"]
    assert "round 1" not in played.stdout
    assert "nothing to resume" in benchmark(ctl, "--resume")["error"]


def test_a_node_that_a_person_drained_is_refused(ctl):
    ctl.check_output("scontrol update NodeName=gpu1 State=DRAIN Reason='new fans'")
    try:
        assert "somebody else (new fans)" in benchmark(ctl, "--nodes gpu[1-2]")["error"]
        assert "nothing was tested" in benchmark(ctl, "--among gpu1")["error"]
        assert ctl.check_output("sinfo --noheader --nodes gpu1 --format %E") == "new fans"
    finally:
        ctl.check_output("scontrol update NodeName=gpu1 State=RESUME")


@pytest.fixture
def drained_for_a_slow_disk(lab, node, ctl):
    with draining(node, quick=["gpu3"]):
        lab.inject("gpu3", "slow-disk")
        benchmark(ctl, "--suite lab-storage")
        assert ctl.check_output("sinfo --noheader --nodes gpu3 --format %E").startswith("gpufleet: ")
        yield "gpu3"


def start_retest(ctl, eventually, host):
    """Returns the command's process id, once the node is ours to test."""
    pid = ctl.check_output(f"gpufleet benchmark --nodes {host} >/dev/null 2>&1 </dev/null & echo $!")
    eventually(lambda: ctl.check_output(f"{OUR_JOBS} --nodelist {host}"), interval_s=0.1)
    assert "RESERVED" in ctl.check_output(f"scontrol show node {host}")
    return pid


def test_a_drained_node_returns_only_by_passing_its_retest(lab, ctl, eventually, drained_for_a_slow_disk):
    host = drained_for_a_slow_disk
    pid = start_retest(ctl, eventually, host)
    ctl.check_output(f"kill -INT {pid}; tail --pid {pid} -s 0.1 -f /dev/null")
    assert is_drained(ctl, host)

    assert not_ok(benchmark(ctl, f"--nodes {host}")) == {host: "bad"}
    assert is_drained(ctl, host)

    lab.clear(host)
    assert "failed the suite lab-storage" in benchmark(ctl, f"--nodes {host} --suite lab-network")["error"]
    assert not_ok(benchmark(ctl, f"--nodes {host}")) == {}
    eventually(lambda: not is_drained(ctl, host))
    assert "gpufleet" not in ctl.check_output("scontrol show reservation")


@thorough
def test_a_retest_that_crashes_leaves_the_node_drained(node, ctl, eventually, drained_for_a_slow_disk):
    host = drained_for_a_slow_disk
    ctl.check_output(f"kill -KILL {start_retest(ctl, eventually, host)}")
    eventually(lambda: not ctl.check_output(OUR_JOBS))
    eventually(lambda: is_drained(ctl, host))
    assert "RESERVED" in ctl.check_output(f"scontrol show node {host}")
    assert "gpufleet-scratch" not in node(host).check_output("ls /var/tmp")
    assert not_ok(benchmark(ctl, "--resume")) == {host: "bad"}
    assert "gpufleet" not in ctl.check_output("scontrol show reservation")


@thorough
@pytest.mark.parametrize("attempt", range(5))
def test_a_healthy_lab_is_left_alone(ctl, attempt):
    report = benchmark(ctl)
    assert (report["status"], len(report["nodes"]), report["links"]) == ("ok", 5, [])


@thorough
def test_every_collective_and_shape_passes(play):
    played, report = play(suite="lab-full", fio_together=True)
    assert report["status"] == "ok", played.stdout
    shapes = {(len(run["hosts"]), run["ranks"]) for run in report["runs"] if run["test"] == "alltoall"}
    assert shapes == {(1, 4), (2, 2), (4, 4), (5, 5)}


@thorough
def test_wrong_values_fail_a_node(lab, ctl):
    lab.inject("gpu5", "wrong-values")
    assert not_ok(benchmark(ctl, "--suite lab-network")) == {"gpu5": "bad"}


@thorough
@pytest.mark.parametrize("launcher", ["srun", "mpirun"])
def test_a_slow_rail_is_named(lab, play, launcher):
    if launcher == "mpirun":
        subprocess.run(["ansible", "compute", "-m", "apt", "-a", "name=openmpi-bin install_recommends=no"], check=True)
    lab.inject("gpu2", "slow-rail:mlx5_1")
    played, report = play(suite="lab-rails", launcher=launcher, user="user1")
    assert not_ok(report) == {"gpu2": "bad"}, played.stdout
    assert "NIC mlx5_1:" in report["nodes"]["gpu2"]["summary"]


@thorough
def test_a_missing_program_blames_no_node_and_does_not_pass(play):
    played, report = play(suite="lab-network", nccl_tests_path="/opt/none")
    assert played.returncode != 0
    assert set(not_ok(report).values()) == {"untested"}
    assert "all_reduce_perf is not in /opt/none" in played.stdout


@thorough
def test_a_busy_node_that_is_named_is_waited_for_and_then_untested(lab, ctl, play, eventually):
    start_users_job(lab, ctl, eventually, "gpu2")
    played, report = play(suite="lab-network", nodes="gpu[1-5]", wait_s=5)
    assert (played.returncode != 0, not_ok(report)) == (True, {"gpu2": "untested"}), played.stdout


@thorough
def test_a_job_that_an_admin_cancels_is_no_evidence(lab, ctl):
    lab.inject("gpu1", "nccl-hang")
    cancel = "until squeue -hs -o %N | grep -q gpu; do sleep 0.2; done; scancel --name gpufleet-benchmark"
    result = ctl.run(f"timeout 20 sh -c '{cancel}' & gpufleet benchmark --json --suite lab-network --among gpu[1-2]")
    assert not_ok(json.loads(result.stdout)) == {"gpu1": "untested", "gpu2": "untested"}


@thorough
@pytest.mark.usefixtures("published_modules")
def test_a_reservation_is_tested_from_inside_with_all_gpus(ctl, play):
    ctl.check_output(
        "scontrol create reservation=theirs nodes=gpu[1-2] users=root starttime=now duration=5 flags=maint"
    )
    played, report = play(reservation="theirs", modules=["nccl/2.22.3"], test={"nccl": [{**PAIRS, "gpus": "all"}]})
    assert [(run["hosts"], run["ranks"], run["status"]) for run in report["runs"]][:1] == [
        (["gpu1", "gpu2"], 8, "pass")
    ], played.stdout


@thorough
def test_the_schedule_runs_the_programs_from_the_sites_archive(lab, node, ctl, assert_unchanged, tmp_path):
    program = b'#!/bin/sh\necho "# from the archive"\nexec /opt/lab/nccl_tests/bin/all_reduce_perf "$@"\n'
    with tarfile.open(tmp_path / "built.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("nccl-tests/build/all_reduce_perf")
        member.size, member.mode = len(program), 0o755
        archive.addfile(member, io.BytesIO(program))
    variables = {"benchmark_schedule": "Sun 03:00", "benchmark_nccl_tests_archive": str(tmp_path / "built.tar.gz")}
    try:
        assert lab.play("playbooks/benchmark-setup.yml", "--check", variables=variables).returncode == 0
        assert lab.play("playbooks/benchmark-setup.yml", variables=variables).returncode == 0
        assert_unchanged(lab.play("playbooks/benchmark-setup.yml", variables=variables))
        assert ctl.service("gpufleet-benchmark.timer").is_running
        ctl.check_output("systemctl start gpufleet-benchmark.service")
        assert ctl.run(f"grep -r 'from the archive' $(ls -d {STATE}/2* | tail -1)").succeeded
        assert "gpufleet_benchmark_status 0" in ctl.file(METRICS).content_string
    finally:
        lab.play("playbooks/benchmark-setup.yml", "--limit", "ctl")
        for name in lab.gpu_nodes:
            node(name).run("rm -r /opt/gpufleet/nccl-tests")
    assert not ctl.service("gpufleet-benchmark.timer").is_running
