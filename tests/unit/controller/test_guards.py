"""The cases in which gpufleet-controller must not act."""

import pytest

from gpufleet.controller.nodes.policy import Cap
from gpufleet.controller.store import StateStore
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm.nodes import Node


def taken(cap, states, ours=()):
    """How many of the idle nodes one plan may drain."""
    nodes = [Node(f"n{number}", state, partitions=("gpu",)) for number, state in enumerate(states)]
    limit = Cap(ServiceSettings(cap=cap), nodes, ours)
    return sum(limit.take(node) for node in nodes if node.state == "IDLE" and node.name not in ours)


def test_one_plan_never_takes_the_last_usable_node():
    assert taken("100%", ["IDLE"] * 4) == 3


def test_a_node_in_a_retest_does_not_count_as_the_last_usable_one():
    assert taken("100%", ["IDLE"] * 2, ours={"n0"}) == 0


def test_nodes_that_are_not_yet_there_do_not_raise_the_cap():
    assert taken("10%", ["IDLE"] * 10 + ["FUTURE"] * 90) == 1


@pytest.mark.parametrize("flag", ["NOT_RESPONDING", "INVALID_REG", "REBOOT_REQUESTED"])
def test_a_healthy_node_stays_drained_while_slurm_cannot_use_it(cluster, flag):
    cluster.check("n1", "xid79")
    cluster.set("n1", flags=frozenset({"DRAIN", flag}))
    cluster.check("n1", times=5)
    assert cluster.drained == {"n1"}
    cluster.set("n1", flags=frozenset({"DRAIN"}))
    cluster.check("n1", times=5)
    assert cluster.drained == set()


def test_a_reason_is_not_reworded_while_the_node_waits_for_its_reboot(cluster):
    cluster.check("n1", "xid79")
    cluster.set("n1", flags=frozenset({"DRAIN", "REBOOT_REQUESTED"}))
    cluster.check("n1", "xid79", "remap")
    assert cluster.changes == [("drain", "n1")]
    cluster.set("n1", flags=frozenset({"DRAIN"}))
    cluster.check("n1", "xid79", "remap")
    assert "row remap failed" in cluster.nodes["n1"].reason


def test_a_node_whose_job_is_still_ending_is_not_idle():
    assert Node("n1").is_idle
    assert not Node("n1", flags=frozenset({"COMPLETING"})).is_idle


@pytest.mark.usefixtures("open_umask")
def test_the_state_is_private_since_it_quotes_kernel_logs(tmp_path):
    StateStore(tmp_path / "state", tmp_path / "run").close()
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("state", "run")] == [0o700, 0o700]
