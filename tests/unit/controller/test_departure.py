"""Nodes that leave the cluster, and nodes that get new hardware."""

import pytest

from gpufleet.controller import roster
from gpufleet.controller.nodes.records import NodeRecord
from gpufleet.errors import UserError
from gpufleet.slurm.nodes import Node


@pytest.fixture
def cluster(cluster):
    """All nodes pass, but n5, which is held for a repair."""
    roster.FILE.write_text(roster.as_text(cluster.nodes))
    for name in ("n1", "n2", "n3", "n4"):
        cluster.check(name)
    cluster.check("n5", "remap")
    return cluster


def leave_the_inventory():
    roster.FILE.write_text(roster.as_text(["n1", "n2", "n3", "n4"]))


def test_a_node_that_left_both_raises_no_alert_although_its_agent_still_reports(cluster):
    leave_the_inventory()
    del cluster.nodes["n5"]
    for _ in range(2):
        cluster.check("n5", "remap")
        assert (cluster.status()["status"], "n5" in cluster.status()["nodes"]) == ("ok", False)
        assert [name for name in cluster.metrics if "n5" in name] == []
    assert cluster.events == ["drain n5", "hold n5", "left n5"]

    cluster.restart()
    assert cluster.controller.state.record_of("n5") == NodeRecord()


def test_the_cap_alert_ends_when_the_waiting_node_leaves(cluster):
    cluster.check("n4", "xid79")
    roster.FILE.write_text(roster.as_text(["n1", "n2", "n3", "n5"]))
    del cluster.nodes["n4"]
    cluster.wait()
    assert cluster.events[-3:] == ["cap-reached", "left n4", "cap-cleared"]


def test_a_report_between_two_rounds_does_not_bring_it_back(cluster):
    leave_the_inventory()
    del cluster.nodes["n5"]
    cluster.wait()
    cluster.report("n5", "remap")
    assert "n5" not in cluster.controller.status().nodes


@pytest.mark.parametrize("left", ["nothing", "the inventory", "Slurm"])
def test_any_other_node_is_never_forgotten(cluster, left):
    if left == "Slurm":
        del cluster.nodes["n5"]
    elif left == "the inventory":
        leave_the_inventory()
    cluster.wait(400 * 86400)
    node = cluster.status()["nodes"]["n5"]
    assert (node["status"], node["hold"]) == ("fail", "the fault needs a repair")


def test_nothing_is_forgotten_while_slurm_is_silent(cluster):
    leave_the_inventory()
    cluster.slurm_is_up = False
    cluster.restart()
    cluster.wait()
    assert cluster.controller.state.record_of("n5").hold


def test_a_damaged_list_is_named_and_stops_no_drain(cluster):
    roster.FILE.write_text("{")
    del cluster.nodes["n5"]
    cluster.check("n1", "xid79")
    assert str(roster.FILE) in cluster.status()["problem"]
    assert cluster.drained == {"n1"}
    assert cluster.controller.state.record_of("n5").hold


def test_a_name_that_is_used_again_starts_with_no_record(cluster):
    leave_the_inventory()
    del cluster.nodes["n5"]
    cluster.wait()
    cluster.nodes["n5"] = Node("n5", partitions=("gpu",))
    cluster.check("n5")
    assert cluster.status("n5")["status"] == "ok"
    assert [event["event"] for event in cluster.status("n5")["history"]] == ["drain", "hold", "left"]


def test_new_hardware_is_not_held_for_the_drains_of_the_old(cluster_of):
    cluster = cluster_of(5, hold_after_drains=2)
    cluster.check("n1", "remap")
    with pytest.raises(UserError, match="only root"):
        cluster.ask("new-hardware", uid=1000, nodes=["n1"], by="user")
    cluster.ask("new-hardware", nodes=["n1"], by="admin")
    cluster.check("n1", times=3)
    assert cluster.drained == set()
    cluster.check("n1", "xid79")
    assert cluster.events == ["drain n1", "hold n1", "new-hardware n1", "reword n1", "resume n1", "drain n1"]
