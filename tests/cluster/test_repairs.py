"""The controller takes a drained node through its repair, with nobody's help."""

import pytest

from .recovery import recovering

pytestmark = pytest.mark.thorough

STEPS = ("drain", "reset-gpu", "reboot", "test-passed", "test-failed", "resume", "hold")


@pytest.fixture
def cluster(lab, node, eventually):
    with recovering(lab, node, eventually, repair=True, cap="3") as cluster:
        yield cluster


def test_each_node_gets_the_step_that_its_fault_asks_for_and_a_persons_drain_gets_none(cluster, node):
    cluster.ctl.check_output("scontrol update NodeName=gpu3 State=DRAIN Reason=%s", "waiting for a part")
    try:
        for name, fault in (("gpu1", "xid119"), ("gpu2", "stuck-gpu"), ("gpu3", "xid79")):
            cluster.lab.inject(name, fault)
        for name in ("gpu1", "gpu2"):
            cluster.await_end_of_repair(name)

        assert cluster.node_events("gpu1", STEPS) == ["drain", "reset-gpu", "test-passed", "resume"]
        assert cluster.node_events("gpu2", STEPS) == ["drain", "reboot", "hold"]  # it has no BMC here
        assert node("gpu2").check_output("ls /var/lib/gpufleet/health/evidence")
        assert (cluster.node_events("gpu3", STEPS), cluster.node("gpu3").reason) == ([], "waiting for a part")
    finally:
        cluster.lab.clear("gpu3")
        cluster.ctl.run("scontrol update NodeName=gpu3 State=RESUME")


def test_a_released_node_that_miscalculates_does_not_go_back(cluster):
    for fault in ("bad-arithmetic", "xid119"):
        cluster.lab.inject("gpu4", fault)
    job = cluster.submit("--nodelist=gpu4 --begin=now+10", "sleep 600")
    cluster.await_end_of_repair("gpu4")
    cluster.ctl.run("gpufleet release gpu4")

    cluster.eventually(lambda: cluster.node_events("gpu4", ("hold",)) == ["hold", "hold"], timeout_s=120)
    assert cluster.node_events("gpu4", STEPS) == ["drain", "reset-gpu", "test-failed", "hold", "test-failed", "hold"]
    assert cluster.field(job, "State") == "PENDING"
