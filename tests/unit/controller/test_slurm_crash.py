"""A slurmctld that crashes, or its standby, begins with a state that lacks the last seconds."""

import pytest


def crash(cluster, saved_nodes, with_the_service):
    cluster.nodes, cluster.slurm_is_up = dict(saved_nodes), False
    if not with_the_service:
        cluster.wait()
    cluster.now, cluster.slurm_is_up = cluster.now + 150, True
    if with_the_service:
        cluster.restart()
    cluster.wait()


@pytest.mark.parametrize("with_the_service", [False, True])
def test_a_drain_that_slurm_has_forgotten_comes_back_with_its_hold(cluster, with_the_service):
    saved = dict(cluster.nodes)
    cluster.check("n1", "remap")
    crash(cluster, saved, with_the_service)
    assert cluster.drained == {"n1"}
    assert cluster.status()["nodes"]["n1"]["hold"]
    assert cluster.events == ["drain n1", "hold n1", "restore n1"]


def test_a_forgotten_new_reason_does_not_make_the_drain_somebody_elses(cluster):
    cluster.check("n1", "xid119")
    cluster.wait(60)
    saved = dict(cluster.nodes)
    cluster.check("n1", "remap")
    reason = cluster.nodes["n1"].reason
    crash(cluster, saved, with_the_service=True)
    assert saved["n1"].reason != reason == cluster.nodes["n1"].reason
    assert cluster.status()["nodes"]["n1"]["hold"]


def test_a_persons_resume_counts_if_slurm_had_saved_the_drain(cluster):
    resumed = dict(cluster.nodes)
    cluster.check("n1", "remap")
    cluster.wait(10)
    crash(cluster, resumed, with_the_service=True)
    assert (cluster.drained, cluster.events[-1]) == (set(), "resumed-by-other n1")


@pytest.mark.parametrize(
    ("then", "drained", "cap_reached"),
    [({"state": "IDLE"}, {"n1"}, 0), ({"flags": frozenset({"NOT_RESPONDING"})}, set(), 1)],
)
def test_a_drain_waits_without_an_alert_while_the_nodes_register_again(cluster, then, drained, cap_reached):
    for name in cluster.nodes:
        cluster.set(name, state="UNKNOWN")
    cluster.check("n1", "xid79")
    assert (cluster.drained, cluster.events, cluster.metrics["gpufleet_drain_cap_reached"]) == (set(), [], 0)
    for name in cluster.nodes:
        cluster.set(name, **then)
    cluster.wait()
    assert (cluster.drained, cluster.metrics["gpufleet_drain_cap_reached"]) == (drained, cap_reached)


def test_a_full_cap_stays_reached_while_the_nodes_register_again(cluster):
    cluster.check("n1", "xid79")
    cluster.check("n2", "xid79")
    for name in cluster.nodes:
        cluster.set(name, state="UNKNOWN")
    cluster.check("n3", "xid79")
    assert [cluster.status()["nodes"][name]["waiting"] for name in ("n2", "n3")] == ["cap", "cap"]
