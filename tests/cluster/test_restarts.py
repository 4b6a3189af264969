"""Which jobs a real Slurm restarts for gpufleet, and which it never does."""

import time

import pytest

from labctl.shell import podman
from labctl.state import Lab

from .recovery import ASKS, WHOLE_NODES, recovering

pytestmark = pytest.mark.thorough

SAYS_ITS_RUN = 'echo "run ${SLURM_RESTART_COUNT:-0}"; '
SLEEPS = SAYS_ITS_RUN + "sleep 600"
CRASHES = SAYS_ITS_RUN + 'test -n "$SLURM_RESTART_COUNT" && sleep 600; until test -e crash; do sleep 0.2; done; exit '
CUT_OFF = (
    "add table inet lost; add chain inet lost in { type filter hook input priority 0; policy drop; };"
    "add chain inet lost out { type filter hook output priority 0; policy drop; }"
)


@pytest.fixture
def cluster(lab, node, eventually):
    with recovering(lab, node, eventually, restart_jobs=True, cap="3") as cluster:
        yield cluster


def assert_restarted(cluster, job, bad, timeout_s=60):
    assert cluster.await_event(job, "job-restarted", timeout_s)["node"] == bad
    assert (cluster.field(job, "State"), cluster.field(job, "RestartCnt")) == ("RUNNING", "1")
    assert bad not in cluster.hosts(job)


def test_only_the_array_task_on_the_lost_gpu_restarts_and_keeps_its_log(cluster):
    array = cluster.submit(f"{ASKS} --array=0-3 --gres=gpu:1 --nodelist=gpu1", SLEEPS)
    tasks = [f"{array}_{index}" for index in range(4)]
    cluster.eventually(lambda: all("run 0" in cluster.logs(task) for task in tasks))
    [hit] = [task for task in tasks if "(IDX:2)" in cluster.ctl.check_output(f"scontrol --details show job {task}")]
    cluster.lab.inject("gpu1", "xid79")

    assert_restarted(cluster, hit, "gpu1")
    cluster.eventually(lambda: sorted(cluster.logs(hit).split("\n")).count("run 1"))
    assert "run 0" in cluster.logs(hit)
    for task in set(tasks) - {hit}:
        assert (cluster.field(task, "State"), cluster.field(task, "RestartCnt")) == ("RUNNING", "0")
        assert cluster.job_events(task) == {}


def test_a_job_that_did_not_ask_or_may_not_be_requeued_is_only_told(cluster):
    silent = cluster.start(f"{WHOLE_NODES} --nodelist=gpu1", SLEEPS)
    refusing = cluster.start(f"{ASKS} --no-requeue {WHOLE_NODES} --nodelist=gpu2", SLEEPS)
    for name in ("gpu1", "gpu2"):
        cluster.lab.inject(name, "xid79")

    assert "--no-requeue" in cluster.await_event(refusing, "not-restarted")["detail"]
    cluster.await_event(silent, "job-hit")
    time.sleep(5)
    assert list(cluster.job_events(silent)) == ["job-hit"]
    assert [cluster.field(job, "State") for job in (silent, refusing)] == ["RUNNING", "RUNNING"]


def test_of_jobs_that_ended_unseen_only_the_one_that_crashed_of_the_fault_restarts(cluster):
    crashed, cancelled, own_error = (
        cluster.start(f"{ASKS} {WHOLE_NODES} --nodelist={name}", script)
        for name, script in (("gpu1", CRASHES + "1"), ("gpu2", SLEEPS), ("gpu3", CRASHES + "3"))
    )
    cluster.ctl.check_output("systemctl stop gpufleet-controller")
    try:
        for name in ("gpu1", "gpu2"):
            cluster.lab.inject(name, "xid79")
        cluster.touch("crash")
        cluster.lab.as_user("user1", f"scancel {cancelled}")
        cluster.eventually(lambda: not cluster.ctl.check_output("squeue --noheader"))
    finally:
        cluster.ctl.check_output("systemctl start gpufleet-controller")

    assert_restarted(cluster, crashed, "gpu1")
    assert [cluster.field(job, "State") for job in (cancelled, own_error)] == ["CANCELLED", "FAILED"]


def test_a_job_that_lost_a_whole_node_does_not_wait_for_slurmd_timeout(cluster):
    job = cluster.start(f"{ASKS} --nodes=2 {WHOLE_NODES}", SAYS_ITS_RUN + "srun sleep 600")
    lost = cluster.hosts(job)[1]
    podman("exec", Lab.load().container(lost), "nft", CUT_OFF)
    try:
        assert_restarted(cluster, job, lost, timeout_s=200)
        runs = cluster.ctl.check_output(f"sacct --noheader --allocations --duplicates --jobs={job} --format=State")
        assert runs.split()[0] == "NODE_FAIL"
    finally:
        podman("exec", Lab.load().container(lost), "sh", "-c", "nft delete table inet lost; systemctl restart slurmd")
        cluster.ctl.run(f"scontrol update NodeName={lost} State=RESUME")
        cluster.eventually(lambda: cluster.node(lost).is_usable)
    cluster.ctl.check_output(f"scancel {job}")
    cluster.start(f"--nodes={len(cluster.lab.gpu_nodes)} {WHOLE_NODES}", SLEEPS)  # Slurm has lost count of no GPU


def test_a_kill_of_the_service_in_the_middle_leaves_nothing_held(cluster):
    job = cluster.start(f"{ASKS} --nodes=2 {WHOLE_NODES}", "trap 'sleep 5; exit' TERM; sleep 600 & wait")
    bad = cluster.hosts(job)[1]
    cluster.lab.inject(bad, "xid79")
    cluster.eventually(lambda: cluster.field(job, "RestartCnt") == "1", interval_s=0.1)
    cluster.ctl.check_output("systemctl kill --signal=KILL gpufleet-controller; systemctl stop gpufleet-controller")
    try:
        cluster.eventually(lambda: cluster.field(job, "State") == "PENDING")
        assert "Held" not in cluster.field(job, "Reason")
    finally:
        cluster.ctl.check_output("systemctl start gpufleet-controller")

    assert_restarted(cluster, job, bad)
    cluster.eventually(lambda: not cluster.reservations())


def test_without_a_spare_its_good_nodes_are_not_kept_idle_for_long(lab, node, eventually):
    with recovering(lab, node, eventually, restart_jobs=True, restart_keep_nodes_s=15) as cluster:
        job = cluster.start(f"{ASKS} --nodes={len(lab.gpu_nodes)} {WHOLE_NODES}", SLEEPS)
        other = cluster.submit(f"{WHOLE_NODES} --time=1", "sleep 600", "user2")
        lab.inject("gpu2", "xid79")
        cluster.await_event(job, "job-requeued")
        assert cluster.field(other, "State") == "PENDING"
        eventually(lambda: cluster.field(other, "State") == "RUNNING", timeout_s=90)
        assert (cluster.field(job, "State"), cluster.reservations()) == ("PENDING", [])


def test_until_they_are_turned_on_restarts_and_repairs_only_say_what_they_would_do(lab, node, eventually):
    with recovering(lab, node, eventually) as cluster:
        job = cluster.start(f"{ASKS} {WHOLE_NODES} --nodelist=gpu1", SLEEPS)
        lab.inject("gpu1", "xid79")
        cluster.await_event(job, "would-restart")
        assert (cluster.field(job, "State"), cluster.field(job, "RestartCnt")) == ("RUNNING", "0")
        cluster.ctl.check_output(f"scancel {job}")
        eventually(lambda: cluster.node_events("gpu1", ("would-repair", "reboot")) == ["would-repair"])
        assert not cluster.node("gpu1").is_rebooting
