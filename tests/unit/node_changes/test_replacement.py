import re

import pytest

from gpufleet.errors import UserError
from gpufleet.node_changes import replacement
from gpufleet.slurm.power_state import PowerNote

NEW = {"node": "n1", "runs_slurmd": False, "check": False}


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("", "Name the nodes"),
        ("m1", "m1: Slurm has no such node"),
        ("login", "login: Slurm has no such node"),
        ("ctl", "head is Slurm's controller"),
        ("n2", "n2: not in the inventory's group compute"),
    ],
)
def test_a_wrong_request_is_refused(cluster, named, message):
    with pytest.raises(UserError, match=re.escape(message)):
        replacement.plan(cluster.order(named, deleted=["n2"]))


def test_a_whole_partition_is_refused_unless_it_is_one_node(cluster):
    with pytest.raises(UserError, match="all of the partition gpu"):
        replacement.plan(cluster.order("n[1-4]"))
    assert replacement.plan(cluster.order("c1"))["hosts"] == ["c1"]


@pytest.mark.parametrize("name", ["n1", "gpu-a"])
def test_the_model_is_a_node_of_its_kind_that_is_awake_and_in_service(cluster, name):
    cluster.drain("n3", "broken")
    cluster.set("n4", "POWERED_DOWN")
    plan = replacement.plan(cluster.order(name))
    assert (plan["hosts"], plan["models"]) == (["gpu-a"], ["n2"])


def test_a_persons_drain_is_reported_and_ends_once_slurmd_is_back_and_a_second_run_does_nothing(cluster):
    cluster.set("n1", "DRAIN", "NOT_RESPONDING", state="DOWN", reason="mainboard is dead")
    cluster.reservations.update(["maintenance-n1", "maintenance-n2"])
    PowerNote(switched_off=True, given_up=True).save("n1")
    assert not replacement.take_out({**NEW, "check": True})["due"]
    assert (cluster.nodes["n1"].reason, PowerNote.load("n1").given_up) == ("mainboard is dead", True)

    assert replacement.take_out(NEW)["due"]
    assert replacement.take_out({**NEW, "runs_slurmd": True})["due"], "a run that goes on"
    assert PowerNote.load("n1") is None
    assert "slurmd to register" in replacement.put_back(NEW)["waiting_for"]
    cluster.set("n1", "DRAIN")
    assert replacement.put_back(NEW)["msg"].endswith("Its earlier reason was: mainboard is dead")
    assert (cluster.nodes["n1"].is_usable, cluster.reservations) == (True, {"maintenance-n2"})

    cluster.running = {"7": "n1"}
    assert not replacement.take_out({**NEW, "runs_slurmd": True})["due"]
    assert cluster.nodes["n1"].is_usable


def test_an_empty_disk_is_drained_although_slurm_has_not_missed_the_node_yet(cluster):
    assert replacement.take_out(NEW)["due"]
    assert cluster.nodes["n1"].is_drained


def test_a_node_with_jobs_is_left_as_it_is(cluster):
    cluster.running = {"7": "n1"}
    with pytest.raises(UserError, match=re.escape("jobs on n1 (7)")):
        replacement.take_out(NEW)
    assert cluster.nodes["n1"].is_usable


def test_nobody_is_told_to_end_the_jobs_of_a_node_that_runs_them(cluster):
    cluster.drain("n1", "slow")
    cluster.running = {"7": "n1"}
    with pytest.raises(UserError, match="wait for them") as refusal:
        replacement.take_out({**NEW, "runs_slurmd": True})
    assert "State=DOWN" not in str(refusal.value)


def test_a_drain_that_came_after_the_order_stays(cluster):
    replacement.take_out(NEW)
    cluster.drain("n1", "wait, wrong cables")
    with pytest.raises(UserError, match="drained it since: wait, wrong cables"):
        replacement.put_back(NEW)
    assert cluster.nodes["n1"].is_drained
