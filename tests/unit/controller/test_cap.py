import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpufleet.slurm.command import SlurmError

DRAIN = frozenset({"DRAIN"})


def fail_all(cluster, fault="xid79"):
    for name in cluster.nodes:
        cluster.report(name, fault)
    cluster.wait()


@pytest.mark.parametrize(
    ("size", "cap", "drained"),
    [(1, "10%", 0), (2, "10%", 1), (19, "10%", 1), (29, "10%", 2), (30, "10%", 3), (9, "4", 4), (4, "100%", 3)],
)
def test_a_fault_on_every_node_stops_at_the_cap_with_one_alert(cluster_of, size, cap, drained):
    cluster = cluster_of(size, cap=cap)
    fail_all(cluster)
    cluster.restart()
    cluster.wait()
    assert cluster.metrics["gpufleet_drain_cap_reached"] == 1
    fail_all(cluster)
    assert len(cluster.drained) == drained
    assert [event for event in cluster.events if event.startswith("cap")] == ["cap-reached"]


def test_room_goes_to_the_next_faulty_node_and_the_alert_ends(cluster):
    cluster.check("n1", "xid79")
    cluster.check("n2", "xid79")
    cluster.check("n1", times=3)
    assert cluster.events == ["drain n1", "drain-postponed n2", "cap-reached", "resume n1", "drain n2", "cap-cleared"]
    assert cluster.metrics["gpufleet_drain_cap_reached"] == 0


def test_after_a_restart_the_alert_ends_as_soon_as_the_node_reports_no_failure(cluster):
    cluster.check("n1", "xid79")
    cluster.check("n2", "xid79")
    cluster.restart()
    cluster.check("n2", "hang")
    assert cluster.events[-2:] == ["drain-cancelled n2", "cap-cleared"]


def test_hard_faults_get_the_room_before_soft_ones(cluster_of):
    cluster = cluster_of(5, soft_repeats=1)
    cluster.report("n1", "disk")
    cluster.check("n2", "xid79")
    assert cluster.drained == {"n2"}


@pytest.mark.parametrize(("by_people", "we_drain"), [(3, True), (4, False)])
def test_other_drains_use_up_no_room_but_the_last_usable_node_stays(cluster, by_people, we_drain):
    for number in range(1, by_people + 1):
        cluster.set(f"n{number}", flags=DRAIN, reason="cables")
    cluster.check("n5", "xid79")
    assert ("n5" in cluster.drained) == we_drain


def test_each_of_a_nodes_partitions_must_have_room(cluster_of):
    cluster = cluster_of(40)
    for name in ("n1", "n2", "n3"):
        cluster.set(name, partitions=("debug", "gpu"))
    fail_all(cluster)
    assert cluster.drained == {"n1", "n4", "n5", "n6"}


def test_a_drain_that_timed_out_keeps_its_room_and_is_ours_when_it_lands(cluster):
    late = []

    def time_out(name, reason):
        late.append((name, reason))
        raise SlurmError("scontrol gave no answer")

    cluster.drain = time_out
    cluster.check("n2", "xid79")
    del cluster.drain
    cluster.check("n2")
    cluster.check("n1", "xid79")
    assert cluster.drained == set()
    cluster.drain(*late[0])
    cluster.check("n2", times=2)
    assert cluster.drained == {"n1"}


NODES = st.sampled_from(["n1", "n2", "n3", "n4"])
ACTIONS = st.sampled_from(
    ["xid79", "remap", "disk", "pass", "pass", "drain", "resume", "release", "slow", "fast", "restart", "outage"]
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(ACTIONS, NODES), min_size=15, max_size=30))
def test_whatever_happens_the_cap_holds_and_peoples_drains_stay(cluster_of, story):
    cluster, theirs = cluster_of(4, cap="2", passes_to_resume=1, soft_repeats=1), set()
    cluster.wait()
    for action, name in story:
        if action in ("drain", "resume"):
            (theirs.add if action == "drain" else theirs.discard)(name)
            cluster.set(name, flags=DRAIN if name in theirs else frozenset(), reason="mine" * (name in theirs))
        cluster.slurm_is_up ^= action == "outage"
        was_usable = len(cluster.drained) < 4
        if action in ("xid79", "remap", "disk", "pass"):
            clearance = cluster.report(name, "hang")
            cluster.check(name, *{action} - {"pass"}, cleared_at=clearance["at"] if clearance else 0)
        elif action in ("slow", "fast"):
            cluster.benchmark(**{"bad" if action == "slow" else "passed": [name]})
        elif action == "release" and cluster.controller.state.nodes:
            cluster.release(name)
        elif action == "restart":
            cluster.restart()
        cluster.wait()
        assert {name for name, node in cluster.nodes.items() if node.reason == "mine" and node.is_drained} == theirs
        assert len(cluster.drained - theirs) <= 2
        assert len(cluster.drained) < 4 or not was_usable
