"""Kills, bad disks and broken runs, all under one running job. Nothing is lost, and the next run converges."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
import yaml

from labctl.state import REPOSITORY

from .conftest import LabDriver
from .recovery import recovering

NODE = "gpu2"  # it has the job and the faults, and checks every second
STATE = "/var/lib/gpufleet/controller"
CONF = "/etc/slurm/slurm.conf"
LAB_SETTINGS = yaml.safe_load((REPOSITORY / "inventory/lab/group_vars/all/slurm.yml").read_text())["slurm_settings"]

_HOLD = "/run/test-hold"
_WRAPPER = f"""#!/bin/bash
[[ "$*" == *PATTERN* && -e {_HOLD} ]] || exec /usr/bin/PROGRAM "$@"
hold() {{ echo $PPID $$ > {_HOLD}; while [ -e {_HOLD} ]; do sleep 0.05; done; }}
STEPS
"""
BEFORE_THE_CALL = 'hold; exec /usr/bin/PROGRAM "$@"'
BEFORE_THE_ANSWER = '/usr/bin/PROGRAM "$@" && hold'


@contextmanager
def holding(host, program, pattern, steps=BEFORE_THE_CALL):
    """Hold the program's calls that have this word. Gives a function that returns the caller's and the call's ids."""
    wrapper = f"/usr/local/bin/{program}"
    script = _WRAPPER.replace("STEPS", steps).replace("PROGRAM", program).replace("PATTERN", pattern)
    host.check_output(f"touch {_HOLD}; printf %%s %s > {wrapper}.new; chmod +x {wrapper}.new", script)
    host.check_output(f"mv {wrapper}.new {wrapper}")
    try:
        yield lambda: host.check_output(f"cat {_HOLD}")
    finally:
        host.check_output(f"rm {_HOLD} {wrapper}")


@contextmanager
def playing(playbook, *arguments, **variables):
    argv = ["ansible-playbook", f"playbooks/{playbook}.yml", *arguments, "-e", json.dumps(variables)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, cwd=REPOSITORY, text=True, start_new_session=True, **pipes) as run:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def busy_cluster(node, eventually):
    with recovering(LabDriver(node), node, eventually, quick=[NODE], hold_after_drains=99) as cluster:
        cluster.job = cluster.start(f"--nodelist={NODE} --gres=gpu:1", "until [ -e end ]; do sleep 0.2; done")
        yield cluster
        cluster.touch("end")
        eventually(lambda: cluster.field(cluster.job, "State") == "COMPLETED")


@pytest.fixture
def cluster(busy_cluster):
    """After each test, the job is in its first run, and the audit log has only grown, with no gap and no double."""
    cluster, before = busy_cluster, busy_cluster.audit_log()
    cluster.known_events = len(before)
    cluster.ignored_events = {"reword"}  # a check that overlaps the repair sees only a part of the fault
    yield cluster
    after = cluster.audit_log()
    assert (cluster.field(cluster.job, "State"), cluster.field(cluster.job, "RestartCnt")) == ("RUNNING", "0")
    assert after[: len(before)] == before
    assert [event["number"] for event in after] == list(range(1, len(after) + 1))


def status(cluster):
    return json.loads(cluster.ctl.run(f"gpufleet status --json {NODE}").stdout)


def of_node(cluster):
    return status(cluster).get("nodes", {}).get(NODE, {})


def new_events(cluster):
    events = cluster.audit_log()[cluster.known_events :]
    return [each["event"] for each in events if not each.get("job") and each["event"] not in cluster.ignored_events]


def kill(host, service):
    host.check_output(f"systemctl kill --signal=KILL {service}; systemctl restart {service}")


def assert_drain_ends_after_a_repair(cluster, lab, *, is_held=False):
    cluster.eventually(lambda: of_node(cluster).get("drain") == "gpufleet")
    assert cluster.node(NODE).is_drained
    assert bool(of_node(cluster)["hold"]) == is_held
    lab.clear(NODE)
    if is_held:
        cluster.ctl.check_output(f"gpufleet release {NODE}")
    cluster.eventually(lambda: "resume" in new_events(cluster))
    assert new_events(cluster) == (["drain", "hold", "release", "resume"] if is_held else ["drain", "resume"])
    assert not cluster.node(NODE).is_drained


@pytest.mark.parametrize(
    "steps", [BEFORE_THE_CALL, BEFORE_THE_ANSWER], ids=["before Slurm has it", "after Slurm has it"]
)
def test_a_kill_of_the_controller_in_a_drain_loses_neither_the_drain_nor_its_hold(cluster, lab, eventually, steps):
    with holding(cluster.ctl, "scontrol", "State=DRAIN", steps) as held:
        lab.inject(NODE, "row-remap-failed")
        eventually(held)
        assert (cluster.node(NODE).is_drained, new_events(cluster)) == (steps == BEFORE_THE_ANSWER, [])
        cluster.ctl.check_output("systemctl kill --signal=KILL gpufleet-controller")
    cluster.ctl.check_output("systemctl restart gpufleet-controller")
    assert_drain_ends_after_a_repair(cluster, lab, is_held=True)


def test_an_agent_that_is_killed_in_a_drain_finds_the_logged_fault_again(cluster, lab, node, eventually):
    with holding(cluster.ctl, "scontrol", "State=DRAIN") as held:
        lab.inject(NODE, "xid119")  # only the kernel log shows it
        eventually(held)
        kill(node(NODE), "gpufleet-agent")
        killed_at = cluster.now()
    eventually(lambda: of_node(cluster)["reported_at"] > killed_at + 2)
    assert of_node(cluster)["status"] == "fail"
    assert_drain_ends_after_a_repair(cluster, lab)


def test_a_fault_while_slurmctld_is_stopped_drains_once_it_is_back(cluster, lab, eventually):
    cluster.ctl.check_output("systemctl stop slurmctld")
    try:
        lab.inject(NODE, "xid119")
        eventually(lambda: of_node(cluster)["status"] == "fail")
        assert (bool(status(cluster)["problem"]), new_events(cluster)) == (True, [])
    finally:
        cluster.ctl.check_output("systemctl start slurmctld")
    # Until the other nodes have registered again, this one may be the last in service, and must wait.
    cluster.ignored_events |= {"drain-postponed", "cap-reached", "cap-cleared"}
    assert_drain_ends_after_a_repair(cluster, lab)


@pytest.mark.thorough
def test_a_drain_that_slurmctld_loses_in_a_crash_is_put_back(cluster, lab, eventually):
    saved = "/var/lib/slurm/slurmctld/node_state"
    cluster.ctl.check_output(f"sleep 7; cp -a {saved} /run/test-node_state")  # so that the crash loses no job
    lab.inject(NODE, "xid119")
    eventually(lambda: new_events(cluster))
    cluster.ctl.check_output(f"systemctl kill --signal=KILL slurmctld; sleep 1; mv /run/test-node_state {saved}")
    eventually(lambda: "scontrol" in (status(cluster).get("problem") or ""))
    cluster.ctl.check_output("systemctl start slurmctld")
    eventually(lambda: "restore" in new_events(cluster))
    cluster.ignored_events |= {"restore"}
    assert_drain_ends_after_a_repair(cluster, lab)


@pytest.fixture
def _own_state_disk(cluster):
    """A small file system with the state on it. The service has mounts of its own, so it must start again."""
    move = (
        "set -e; systemctl stop gpufleet-controller; tar -cf /run/test-state.tar -C {state} .; {change}; "
        "rm -rf {state}/*; tar -xf /run/test-state.tar -C {state}; rm /run/test-state.tar; "
        "systemctl start gpufleet-controller"
    )
    cluster.ctl.check_output(move.format(state=STATE, change=f"mount -t tmpfs -o size=16m,mode=700 test {STATE}"))
    yield
    cluster.ctl.check_output(move.format(state=STATE, change=f"umount {STATE}"))


@pytest.mark.usefixtures("_own_state_disk")
@pytest.mark.parametrize(
    ("damage", "mend", "problem"),
    [
        pytest.param(f"! cat /dev/zero > {STATE}/filler", f"rm {STATE}/filler", "No space left", id="full"),
        pytest.param(
            # As after a disk error, the file system is read-only and its mount is not. No file may be open for that.
            f"systemctl stop gpufleet-controller; mount -o remount,ro {STATE}; mount -o remount,bind,rw {STATE}; "
            "systemctl start gpufleet-controller",
            f"mount -o remount,rw {STATE}",
            "Read-only file system",
            id="read-only",
            marks=pytest.mark.thorough,  # test_draining.py has a shorter one
        ),
    ],
)
def test_a_bad_state_disk_and_a_kill_lose_no_drain_hold_or_event(cluster, lab, eventually, damage, mend, problem):
    eventually(lambda: of_node(cluster).get("status") == "ok")
    cluster.ctl.check_output(damage)
    try:
        lab.inject(NODE, "row-remap-failed")
        eventually(lambda: of_node(cluster).get("hold"))
        kill(cluster.ctl, "gpufleet-controller")
        eventually(lambda: problem in (status(cluster).get("problem") or ""))
        assert (cluster.node(NODE).is_drained, new_events(cluster)) == (True, [])
    finally:
        cluster.ctl.check_output(mend)
    eventually(lambda: status(cluster)["problem"] is None)
    assert_drain_ends_after_a_repair(cluster, lab, is_held=True)


def with_job_age(seconds):
    return {"slurm_settings": {**LAB_SETTINGS, "MinJobAge": seconds}}


def job_ages(lab, node):
    """As slurmctld runs with it, and as the hosts' files have it."""
    texts = [node(name).file(CONF).content_string for name in lab.nodes]
    texts.append(node("ctl").check_output("scontrol show config"))
    return {age for text in texts for age in re.findall(r"(?m)^MinJobAge *= *(\d+)", text) or ["none"]}


def await_free_lock(cluster):
    cluster.eventually(lambda: not cluster.ctl.file("/run/gpufleet-locks/cluster.json").exists)


@pytest.fixture
def _slurm_as_before(cluster, lab):
    yield
    done = lab.play("playbooks/slurm.yml")
    assert done.returncode == 0, done.stdout


@pytest.mark.thorough
@pytest.mark.usefixtures("_slurm_as_before")
def test_two_runs_that_start_together_leave_all_hosts_with_the_settings_of_one(cluster, lab, node):
    with playing("slurm", **with_job_age(401)) as first, playing("slurm", **with_job_age(402)) as second:
        runs = {
            age: (run.communicate(timeout=600)[0], run.returncode) for age, run in (("401", first), ("402", second))
        }
    [age] = job_ages(lab, node)
    assert (runs[age][1], new_events(cluster)) == (0, [])
    # The later one has waited for the lock, or was refused.
    assert sum("other run is" in output for output, _ in runs.values()) == 1, runs


@pytest.mark.thorough
@pytest.mark.usefixtures("_slurm_as_before")
def test_slurm_yml_killed_before_slurmctld_has_read_its_file_stops_no_drain_and_converges(
    cluster, lab, node, eventually, assert_unchanged
):
    with holding(cluster.ctl, "scontrol", "reconfigure") as held, playing("slurm", **with_job_age(403)) as run:
        processes = eventually(held, timeout_s=300)
        os.killpg(run.pid, signal.SIGKILL)
        cluster.ctl.check_output(f"kill -KILL {processes}")
    assert len(job_ages(lab, node)) > 1
    assert "403 sec" not in cluster.ctl.check_output("scontrol show config")
    lab.inject(NODE, "xid119")
    eventually(lambda: cluster.node(NODE).is_drained)
    await_free_lock(cluster)
    done = lab.play("playbooks/slurm.yml", variables=with_job_age(403))
    assert (done.returncode, job_ages(lab, node)) == (0, {"403"}), done.stdout
    assert_unchanged(lab.play("playbooks/slurm.yml", variables=with_job_age(403)), lab.nodes)
    assert_drain_ends_after_a_repair(cluster, lab)


@pytest.mark.thorough
def test_a_run_killed_after_it_wrote_a_unit_is_completed_by_the_next(cluster, lab, eventually):
    """It is the last test, because it leaves the controller with the inventory's settings."""
    settings, only_ctl = {"health_service_drain": True, "health_service_repair": True}, "--limit=ctl"
    try:
        with (
            holding(cluster.ctl, "systemctl", "daemon-reload") as held,
            playing("health-service", only_ctl, **settings) as run,
        ):
            processes = eventually(held, timeout_s=300)
            os.killpg(run.pid, signal.SIGKILL)
            cluster.ctl.check_output(f"kill -KILL {processes}")
        assert not status(cluster)["repair_enabled"]
        await_free_lock(cluster)
        done = lab.play("playbooks/health-service.yml", only_ctl, variables=settings)
        assert done.returncode == 0, done.stdout
        assert eventually(lambda: status(cluster).get("repair_enabled"), timeout_s=10)
        assert (
            cluster.ctl.check_output("systemctl show --value --property=NeedDaemonReload gpufleet-controller") == "no"
        )
    finally:
        done = lab.play("playbooks/health-service.yml", only_ctl)
        assert done.returncode == 0, done.stdout
