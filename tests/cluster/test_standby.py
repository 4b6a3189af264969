"""Two controllers, from a bare lab (`lab/lab up --standby`). The tests run in order, under one job that must live."""

import json
import time
from contextlib import contextmanager

import pytest

from labctl import cluster as containers
from labctl.access import podman_outside
from labctl.state import Lab, container_name

from .conftest import LabDriver
from .notifications import Monitor, receiving
from .recovery import ASKS, Cluster

pytestmark = pytest.mark.standby

SETTINGS = {"health_service_drain": True, "health_service_cap": "4", "health_service_restart_jobs": True}
AUDIT_LOG = "/home/.gpufleet/controller/audit.jsonl"
PARTITIONS = {"gpu": {"groups": ["compute"], "default": True}, "added": {"groups": ["compute"]}}
HELD, BUSY = "gpu1", "gpu2"


class Pair(Cluster):
    """It looks on from the login node, which has to find the active controller by itself."""

    def __init__(self, node, eventually):
        super().__init__(LabDriver(node), node, eventually)
        self.host, self.ctl, self.monitor, self.job = node, node("login"), Monitor(node("login")), ""
        self.settings = dict(SETTINGS)

    def play(self, playbook, *arguments, **variables):
        done = self.lab.play(f"playbooks/{playbook}.yml", *arguments, variables={**self.settings, **variables})
        assert done.returncode == 0, done.stdout
        return done

    def audit_log(self):
        return [json.loads(line) for line in self.ctl.run(f"cat {AUDIT_LOG}").stdout.splitlines()]

    def status(self):
        return json.loads(self.ctl.run("gpufleet status --json").stdout or '{"nodes": {}, "warning": "no answer"}')

    def listening(self, *names):
        return [name for name in names if self.host(name).check_output("ss -Hltn sport = :6750")]

    def await_active(self, name):
        self.eventually(lambda: self.listening(name), 90)

    def await_drain(self, name):
        """When it was drained."""
        drains = lambda: [each for each in self.audit_log() if (each["node"], each["event"]) == (name, "drain")]  # noqa: E731
        (drain,) = self.eventually(drains, 120)
        assert self.node(name).reason.startswith("gpufleet: Xid 79")
        return drain["at"]

    def assert_nothing_is_lost(self):
        assert (self.field(self.job, "State"), self.field(self.job, "RestartCnt")) == ("RUNNING", "0")
        assert self.node(HELD).is_drained
        assert self.eventually(lambda: self.status()["nodes"].get(HELD))["hold"]
        numbers = [event["number"] for event in self.audit_log()]
        assert numbers == list(range(1, len(numbers) + 1))
        time.sleep(15)  # several rounds of Prometheus and Alertmanager
        told = [alert for name in self.lab.gpu_nodes for post in self.monitor.notifications(name) for alert in post]
        assert HELD in {alert["labels"]["node"] for alert in told}
        assert [alert for alert in told if alert["status"] == "resolved"] == []

    @contextmanager
    def cut(self):
        self.host("ctl2").check_output("nft %s", cutting(f"ip saddr {self.lab.addresses['ctl']} drop"))
        try:
            yield
        finally:
            self.host("ctl2").check_output("nft delete table inet cut")


def cutting(rule):
    return f"table inet cut {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"


def switch_off(name):
    podman_outside("stop", "--time=0", container_name(name))


@pytest.fixture(scope="module")
def pair(node, eventually):
    pair = Pair(node, eventually)
    pair.play("site")
    with receiving(node("login")):
        pair.job = pair.start(f"--nodelist={BUSY} --gres=gpu:1 --time=60", "sleep 3600")
        pair.lab.inject(HELD, "row-remap-failed")
        node(HELD).check_output("systemctl restart gpufleet-agent")
        eventually(lambda: pair.status()["nodes"][HELD]["hold"] and pair.monitor.notifications(HELD), 120)
        yield pair
    print(*map(json.dumps, pair.audit_log()), sep="\n")


@pytest.mark.parametrize(
    ("variables", "setting"),
    [
        ({"gpufleet_state_root": "/var/lib/gpufleet"}, "gpufleet_state_root is /var/lib/gpufleet."),
        ({"slurm_settings": {}}, "StateSaveLocation in slurm_settings is /var/"),
    ],
)
def test_a_folder_that_is_not_shared_is_refused_before_anything_changes(lab, node, variables, setting):
    done = lab.play("playbooks/site.yml", variables=variables)
    assert done.returncode != 0
    assert setting in " ".join(done.stdout.split())
    assert "does not share" in " ".join(done.stdout.split())
    for name in lab.nodes:
        assert node(name).run("ls -d /etc/gpufleet /etc/slurm /{home,home/.*,var/*}/.gpufleet-probe*").stdout == ""


def test_a_second_run_changes_nothing_and_only_the_primary_acts(pair, assert_unchanged):
    assert_unchanged(pair.play("site"), pair.lab.nodes)
    assert pair.ctl.check_output("scontrol ping").count(" is UP") == 2
    assert pair.listening("ctl", "ctl2") == ["ctl"]
    assert pair.status()["warning"] is None
    assert "ctl is the active controller" in pair.host("ctl2").run("gpufleet accept gpu5").stderr


def test_a_standby_that_missed_a_run_cannot_take_over_until_the_next(pair):
    def on_standby(command):
        return podman_outside("exec", container_name("ctl2"), "sh", "-c", f"{command} || true")

    def backup_answers():
        return "ctl2 is UP" in pair.ctl.run("scontrol ping").stdout

    pair.settings |= {"slurm_partitions": PARTITIONS, "health_service_restarts_per_hour": 21}
    on_standby(f"nft '{cutting('tcp dport 22 reject with tcp reset')}'")
    try:
        missed = pair.lab.play("playbooks/site.yml", variables=pair.settings).stdout
        assert "added" in pair.ctl.check_output("sinfo --format=%R"), missed
        assert '"restarts_per_hour": 21' in pair.host(BUSY).file("/etc/gpufleet/service.json").content_string, missed
        assert not backup_answers()
        pair.eventually(lambda: "standby is not ready" in (pair.status()["warning"] or ""))
    finally:
        switch_off("ctl2")  # which also ends the cut
        journal = f"journalctl -u slurmctld -u gpufleet-controller --since=@{pair.now():.3f}"
        podman_outside("start", container_name("ctl2"))
    pair.eventually(lambda: all(why in on_standby(journal) for why in ("has missed a change", "or nodes differ")))
    assert not backup_answers()

    pair.play("site")
    pair.eventually(lambda: backup_answers() and pair.status()["warning"] is None)


def test_the_standby_drains_a_node_that_fails_just_after_the_primary_has_died(pair):
    switch_off("ctl")
    pair.lab.inject(BUSY, "xid79")
    drained_at = pair.await_drain(BUSY)
    line = pair.host("ctl2").check_output("grep 'taking over' /var/log/slurm/slurmctld.log")
    delay_s = drained_at - float(pair.ctl.check_output("date --date=%s +%%s.%%N", line[1:].partition("]")[0]))
    print(f"From Slurm's takeover to the drain: {delay_s:.1f} s")
    assert delay_s < 30
    assert "runs on its standby" in pair.status()["warning"]
    pair.assert_nothing_is_lost()


def test_the_primary_returns_and_takes_over_again(pair):
    podman_outside("start", container_name("ctl"))
    pair.eventually(lambda: not pair.listening("ctl2"), 90)
    began = pair.now()
    pair.lab.inject("gpu3", "xid79")  # while neither acts
    print(f"From the fault during the handover to the drain: {(delay_s := pair.await_drain('gpu3') - began):.1f} s")
    assert delay_s < 30
    assert pair.listening("ctl", "ctl2") == ["ctl"]
    pair.assert_nothing_is_lost()


def test_only_one_acts_while_the_two_cannot_see_each_other_and_the_cap_holds(pair):
    with pair.cut():
        until = time.monotonic() + 40  # two times SlurmctldTimeout
        while time.monotonic() < until:
            assert pair.listening("ctl", "ctl2") == ["ctl"]
            time.sleep(1)
        began = pair.now()
        pair.lab.inject("gpu4", "xid79")
        assert pair.await_drain("gpu4") - began < 30
        pair.assert_nothing_is_lost()


def test_a_frozen_controller_is_replaced_and_dies_when_it_wakes_and_the_cap_carries_over(pair):
    primary = pair.host("ctl")
    process = primary.check_output("systemctl show --value --property=MainPID gpufleet-controller")
    primary.check_output(f"kill -STOP {process}")
    try:
        pair.await_active("ctl2")
        pair.lab.inject("gpu5", "xid79")
        pair.eventually(lambda: "cap-reached" in [event["event"] for event in pair.audit_log()])
    finally:
        primary.check_output(f"kill -CONT {process}")
    pair.eventually(lambda: "status=14/ALRM" in primary.check_output("journalctl -u gpufleet-controller -n 20"))
    assert not pair.node("gpu5").is_drained
    pair.await_active("ctl")
    pair.assert_nothing_is_lost()


def test_a_new_primary_gets_its_database_back_and_keeps_the_shared_state(pair, assert_unchanged):
    pair.host("ctl").check_output("gpufleet backup")
    newer = pair.start("--nodelist=gpu5 --time=60", "sleep 3600")
    containers.reinstall(Lab.load(), "ctl")
    pair.await_active("ctl2")
    assert "rebuild-controller.yml" in pair.lab.play("playbooks/site.yml", variables=pair.settings).stdout

    said = pair.play("rebuild-controller").stdout
    assert "Restored Slurm's database" in said
    assert "Kept the queue" in said
    assert "Kept the holds" in said
    assert pair.field(newer, "State") == "RUNNING"
    pair.eventually(lambda: pair.ctl.run(f"sacct --noheader -X -o JobID -j {pair.job},{newer}").stdout.count("\n") == 2)
    pair.await_active("ctl")
    pair.assert_nothing_is_lost()
    pair.ctl.check_output(f"scancel {newer}")


def test_a_restart_and_a_repair_that_the_primary_began_are_finished_by_the_standby(pair, node):
    for name in ("gpu3", "gpu4", "gpu5"):
        pair.lab.clear(name)
    pair.play("health-service", health_service_repair=True, health_service_hold_after_drains=9)
    pair.eventually(lambda: all(pair.node(name).is_usable for name in ("gpu3", "gpu4", "gpu5")), 300, 2)
    pair.eventually(lambda: not pair.reservations())
    job = pair.start(f"{ASKS} --gres=gpu:4", "trap '' TERM; sleep 3600")  # so that its restart takes KillWait
    (bad,) = pair.hosts(job)
    earlier = len(pair.audit_log())
    pair.lab.inject(bad, "xid79")
    pair.await_event(job, "job-requeued")
    time.sleep(7)  # slurmctld saves its state
    switch_off("ctl")

    pair.await_event(job, "job-restarted", 240)
    assert pair.field(job, "RestartCnt") == "1"
    assert pair.hosts(job) != [bad]
    events = lambda: [each["event"] for each in pair.audit_log()[earlier:] if each["node"] == bad]  # noqa: E731
    pair.eventually(lambda: {"resume", "hold"} & set(events()), 400, 2)
    steps = [event for event in events() if event in ("drain", "reboot", "test-passed", "resume", "hold")]
    assert steps == ["drain", "reboot", "test-passed", "resume"]
    assert pair.field(pair.job, "State") == "RUNNING"
