"""From a simulated fault, through the real agent, munge and controller, to the real Slurm."""

import json
from contextlib import contextmanager

import pytest

from gpufleet.common.hostlist import fold

from .health_service import draining, restart_agents

QUICK = "gpu1"  # checks every second; the others keep the inventory's minute
STATE = "/var/lib/gpufleet/controller"
AUDIT_LOG = f"{STATE}/audit.jsonl"
METRICS = "/var/lib/gpufleet/metrics"
CLIENT = """
import sys
sys.path.insert(0, "/usr/local/bin/gpufleet")
from gpufleet.protocol.client import Client
from gpufleet.findings import Action, Finding, Status
client = Client.of_this_cluster()
slow = Finding("benchmark", Status.FAIL, "slow", Action.REPAIR)
"""


class Cluster:
    def __init__(self, node, eventually):
        self.node, self.ctl, self.eventually = node, node("ctl"), eventually

    def drains(self):
        rows = self.ctl.check_output("sinfo --noheader --Node --states=drain --format '%N %E'").splitlines()
        return dict(row.split(" ", 1) for row in rows)

    def status(self, name=""):
        return json.loads(self.ctl.run(f"gpufleet status --json {name}").stdout)

    def of(self, name):
        return self.status(name)["nodes"][name]

    def events(self):
        events = map(json.loads, self.ctl.run(f"cat {AUDIT_LOG}").stdout.splitlines())
        return [f"{each['event']} {each['node']}".strip() for each in events if each["event"] != "would-repair"]

    def metric(self, host, name):
        return float(self.node(host).check_output(f"grep -h '^{name} ' {METRICS}/*.prom").split()[1])

    def scontrol_update(self, name, *settings):
        self.ctl.check_output("scontrol update NodeName=%s" + " %s" * len(settings), name, *settings)

    def ask(self, call):
        return self.node("login").run("python3 -c %s", CLIENT + call)

    @contextmanager
    def frozen(self, service):
        self.ctl.check_output(f"systemctl kill --signal=STOP {service}")
        try:
            yield
        finally:
            self.ctl.check_output(f"systemctl kill --signal=CONT {service}")

    def wait_for_reports(self, name, count):
        """Before a test asserts that nothing happened, the controller must have had reports to act on."""
        seen = {self.of(name)["reported_at"]}
        self.eventually(lambda: seen.add(self.of(name)["reported_at"]) or len(seen) > count, interval_s=0.2)

    def wait_until_healthy(self):
        self.eventually(lambda: not self.drains() and self.ctl.run("gpufleet status").rc == 0, timeout_s=30)


@pytest.fixture(scope="module")
def draining_cluster(node, eventually):
    with draining(node, quick=[QUICK], hold_after_drains=99):
        cluster = Cluster(node, eventually)
        cluster.wait_until_healthy()  # an unhealthy lab fails here, once for all the tests
        yield cluster


@pytest.fixture
def cluster(draining_cluster):
    draining_cluster.wait_until_healthy()
    return draining_cluster


def test_xid_79_drains_in_seconds_keeps_the_job_and_a_repair_resumes(cluster, lab, node, eventually, record_property):
    job = lab.as_user("user1", "sbatch --parsable --nodelist=gpu2 --output=/dev/null --wrap 'sleep 120'").stdout.strip()
    try:
        eventually(lambda: cluster.ctl.check_output(f"squeue --noheader --jobs={job} --format=%T") == "RUNNING")
        last_run = cluster.metric("gpu2", "gpufleet_health_checked_timestamp_seconds")
        lab.inject("gpu2", "xid79")
        reason = eventually(cluster.drains, timeout_s=20)["gpu2"]
        assert cluster.metric("gpu2", "gpufleet_health_checked_timestamp_seconds") == last_run, "it took a full run"
        assert cluster.ctl.check_output(f"squeue --noheader --jobs={job} --format=%T") == "RUNNING"
        assert cluster.of("gpu2")["phase"] == "draining"
    finally:
        cluster.ctl.run(f"scancel {job}")
    assert reason.startswith("gpufleet: Xid 79")
    assert reason.endswith("next: reboot")
    assert cluster.metric("gpu2", "gpufleet_health_status") == 2

    logged_at = float(node("gpu2").check_output("date --reference=/run/simulated/kmsg +%s.%N"))
    latency_s = cluster.status("gpu2")["history"][0]["at"] - logged_at
    record_property("drain_latency_s", latency_s)
    print(f"From the line in the kernel log to the drain in Slurm: {latency_s:.2f} s")

    shown = lab.as_user("user1", "gpufleet status")
    assert shown.rc == 2
    assert all(words in shown.stdout for words in (fold(set(lab.gpu_nodes) - {"gpu2"}), "Xid 79", "next: reboot"))

    eventually(lambda: cluster.of("gpu2")["phase"] == "drained")
    lab.clear("gpu2")
    restart_agents(node, ["gpu2"], interval_s=1)
    eventually(lambda: not cluster.drains())
    restart_agents(node, ["gpu2"])
    history = [(event["event"], event["phase"]) for event in cluster.status("gpu2")["history"]]
    said = ("would-repair", "drained")
    assert history == [("drain", "draining"), ("drained", "drained"), said, ("resume", "in-service")]


def test_xid_13_drains_nothing(cluster, lab, eventually):
    before = cluster.events()
    lab.inject(QUICK, "xid13")
    eventually(lambda: cluster.of(QUICK)["next"] == "fix-job")
    cluster.wait_for_reports(QUICK, 4)
    assert (cluster.drains(), cluster.events()) == ({}, before)


def test_an_admins_drain_survives_failure_and_recovery(cluster, lab, eventually):
    """It starts as ours, which is the harder case: the admin takes it over."""
    reason = "mine [a@b] State=IDLE; 故障"
    lab.inject(QUICK, "xid79")
    eventually(cluster.drains)
    cluster.scontrol_update(QUICK, "State=DRAIN", f"Reason={reason}")
    try:
        lab.inject(QUICK, "row-remap-failed")
        cluster.wait_for_reports(QUICK, 2)
        lab.clear(QUICK)
        eventually(lambda: cluster.of(QUICK)["status"] == "ok")
        cluster.wait_for_reports(QUICK, 4)
        assert cluster.drains() == {QUICK: reason}
        assert (cluster.of(QUICK)["drain"], cluster.of(QUICK)["reason"]) == ("other", reason)
    finally:
        cluster.scontrol_update(QUICK, "State=RESUME")


def test_a_persons_resume_clears_the_logged_fault_but_not_the_next(cluster, lab, eventually):
    lab.inject(QUICK, "xid119")
    eventually(cluster.drains)
    cluster.wait_for_reports(QUICK, 1)
    cluster.scontrol_update(QUICK, "State=RESUME")
    cluster.wait_until_healthy()
    assert cluster.events()[-1] == f"resumed-by-other {QUICK}"
    lab.inject(QUICK, "xid119")
    eventually(cluster.drains)


def test_a_repair_holds_the_node_through_a_kill_until_root_releases_it(cluster, lab, node, eventually):
    lab.inject(QUICK, "row-remap-failed")
    assert eventually(cluster.drains)[QUICK].endswith(f"next: repair, then gpufleet release {QUICK}")
    cluster.ctl.check_output("systemctl kill --signal=KILL gpufleet-controller")
    lab.clear(QUICK)
    eventually(lambda: cluster.status().get("nodes", {}).get(QUICK, {}).get("status") == "warn")
    restart_agents(node, set(lab.gpu_nodes) - {QUICK})
    cluster.wait_for_reports(QUICK, 3)

    refusal = lab.as_user("user1", f"gpufleet release {QUICK}")
    assert (refusal.rc, "only root" in refusal.stderr) == (3, True)
    assert QUICK in cluster.drains()
    shown = " ".join(lab.as_user("user1", f"gpufleet status {QUICK}").stdout.split())
    assert "held because the fault needs a repair" in shown
    node("login").check_output(f"gpufleet release {QUICK}")
    eventually(lambda: not cluster.drains())


def test_an_ordinary_user_cannot_report(cluster, node):
    report = 'node="gpu3", findings=[slow.to_json()], checked_at=1, sent_at=2e9, log_position="", cleared_at=0'
    refusal = node("gpu3").run("runuser -u user1 -- python3 -c %s", f'{CLIENT}client.ask("report", {report})')
    assert "only root" in refusal.stderr
    assert (cluster.of("gpu3")["status"], cluster.drains()) == ("ok", {})


def test_a_verdict_is_applied_when_a_hung_slurmctld_wakes(cluster, lab, eventually):
    with cluster.frozen("slurmctld"):
        lab.inject(QUICK, "xid119")
        eventually(lambda: cluster.of(QUICK)["status"] == "fail")
        assert cluster.status()["problem"]
    assert QUICK in eventually(cluster.drains)


def test_a_verdict_is_applied_when_our_hung_controller_wakes(cluster, lab, eventually):
    with cluster.frozen("gpufleet-controller"):
        lab.inject(QUICK, "xid119")
        eventually(lambda: cluster.metric(QUICK, "gpufleet_health_status") == 2)
        assert cluster.drains() == {}
    assert QUICK in eventually(cluster.drains)


def test_a_read_only_disk_stops_no_drain_and_loses_no_event_over_a_restart(cluster, lab, node, eventually):
    before = cluster.events()
    cluster.ctl.check_output(f"mount --bind -o ro {STATE} {STATE}")
    try:
        cluster.ctl.check_output("systemctl restart gpufleet-controller")  # it has mounts of its own
        lab.inject(QUICK, "xid79")
        assert eventually(cluster.drains)[QUICK].startswith("gpufleet: Xid 79")
        eventually(lambda: cluster.of(QUICK)["drain"] == "gpufleet")
        assert "Read-only file system" in cluster.status()["problem"]
        assert cluster.events() == before
    finally:
        cluster.ctl.check_output(f"systemctl stop gpufleet-controller; umount {STATE}")
        cluster.ctl.check_output("systemctl start gpufleet-controller")
        restart_agents(node, set(lab.gpu_nodes) - {QUICK})
    lab.clear(QUICK)
    eventually(lambda: f"resume {QUICK}" in cluster.events()[len(before) :])
    # A check that overlaps the repair sees only a part of the fault, and rewords the reason.
    events = [event for event in cluster.events()[len(before) :] if event != f"reword {QUICK}"]
    assert (cluster.events()[: len(before)], events) == (before, [f"drain {QUICK}", f"resume {QUICK}"])


def test_a_node_that_slurm_took_out_is_not_ok(cluster):
    """slurmstepd drains as root, with this reason, when a job's processes cannot be killed."""
    cluster.scontrol_update("gpu2", "State=DRAIN", "Reason=Kill task failed")
    try:
        shown = cluster.ctl.run("gpufleet status")
    finally:
        cluster.scontrol_update("gpu2", "State=RESUME")
    assert (shown.rc, "Kill task failed" in shown.stdout) == (1, True)
    assert "scontrol update NodeName=gpu2 State=RESUME" in shown.stdout
    assert [event["event"] for event in cluster.status("gpu2")["history"][-2:]] == ["taken-out", "back-in-service"]


def test_a_cluster_whose_slurmdbd_is_down_is_not_ok(cluster, lab, node, eventually):
    try:
        # The service checks slurmdbd as it starts, and then only once a minute.
        cluster.ctl.check_output("systemctl stop slurmdbd && systemctl restart gpufleet-controller")
        eventually(lambda: "slurmdbd does not answer" in cluster.ctl.run("gpufleet status").stdout)
    finally:
        cluster.ctl.check_output("systemctl start slurmdbd")
        restart_agents(node, set(lab.gpu_nodes) - {QUICK})
    eventually(lambda: cluster.status()["warning"] is None)


@pytest.mark.thorough
def test_a_verdict_waits_for_the_controller_and_a_skip_ends_its_alert(cluster, lab, node, eventually):
    verdict = f'slurm_node="{QUICK}",verdict="bad"}} 1'
    metrics = cluster.ctl.file(f"{METRICS}/benchmark.prom")
    lab.inject(QUICK, "slow-disk")
    cluster.ctl.check_output("systemctl stop gpufleet-controller")
    try:
        cluster.ctl.run("gpufleet benchmark --suite lab-storage")
        assert (verdict in metrics.content_string, cluster.drains()) == (True, {})
    finally:
        cluster.ctl.check_output("systemctl start gpufleet-controller")
        restart_agents(node, set(lab.gpu_nodes) - {QUICK})
    assert "benchmark it" in eventually(cluster.drains)[QUICK]
    cluster.ctl.check_output(f"gpufleet release --skip-benchmark {QUICK}")
    eventually(lambda: verdict not in metrics.content_string and not cluster.drains())
    cluster.ctl.check_output(f"rm /var/lib/gpufleet/benchmark/standing.json {METRICS}/benchmark.prom")


def test_a_retest_that_times_out_ends_in_a_drain_and_a_pass_in_service(cluster, eventually):
    assert cluster.ask(f'client.submit_benchmark({{"{QUICK}": slow}}, [])').rc == 0
    cluster.ctl.check_output(
        f"scontrol create reservation Reservation=retest Nodes={QUICK} Users=root StartTime=now Duration=5"
    )
    try:
        assert cluster.ask(f'client.start_retest("{QUICK}", "a test", 1)').stderr == ""
        eventually(lambda: cluster.of(QUICK)["lent_to"] is None)
        assert QUICK in cluster.drains()
    finally:
        cluster.ask(f'client.submit_benchmark({{}}, ["{QUICK}"])')
        cluster.ctl.check_output("scontrol delete Reservation=retest")
    eventually(lambda: cluster.events()[-1] == f"resume {QUICK}")
    assert [event.split()[0] for event in cluster.events()[-5:]] == [
        "drain",
        "lend",
        "take-back",
        "benchmark-passed",
        "resume",
    ]


def test_a_fault_on_every_node_stops_at_the_cap_with_one_alert(cluster, lab, eventually):
    before = len(cluster.events())
    for name in lab.gpu_nodes:
        lab.inject(name, "xid79")
    waiting = len(lab.gpu_nodes) - 1
    eventually(lambda: [each["waiting"] for each in cluster.status()["nodes"].values()].count("cap") == waiting)
    assert len(cluster.drains()) == 1
    events = sorted(event.split()[0] for event in cluster.events()[before:])
    assert events == ["cap-reached", "drain", *["drain-postponed"] * waiting]
    assert cluster.metric("ctl", "gpufleet_drain_cap_reached") == 1


def test_a_bad_setting_is_refused_before_it_reaches_a_service(lab, node):
    before = node("ctl").file("/etc/gpufleet/service.json").content
    played = lab.play("playbooks/health-service.yml", "--limit", "ctl", variables={"health_service_cap": "lots"})
    assert played.returncode != 0
    assert "health_service_cap is 'lots'" in " ".join(played.stdout.replace("''", "'").split())
    assert node("ctl").file("/etc/gpufleet/service.json").content == before
