"""A slurmctld that crashes, or its standby, begins with a state that lacks the last seconds."""

from dataclasses import replace

import pytest

from gpufleet.controller.recorder import events_in
from gpufleet.slurm.command import SlurmError
from gpufleet.summary.records import EventKind

each_crash = pytest.mark.parametrize("how", ["quick restart", "takeover", "quick takeover", "with the service"])


def crash(cluster, saved_nodes, how):
    cluster.nodes = dict(saved_nodes)
    if how == "quick restart":
        cluster.slurm_started_at = cluster.now + 0.5
    elif how == "takeover":
        cluster.slurm_is_up = False
        cluster.wait()
        cluster.now, cluster.slurm_is_up = cluster.now + 150, True
    elif how == "quick takeover":

        def read_after_a_wait():  # scontrol tries again after half of SlurmctldTimeout
            del cluster.read_nodes
            cluster.now += 10
            return cluster.read_nodes()

        cluster.read_nodes = read_after_a_wait
    else:
        cluster.now += 150
        cluster.restart()
    cluster.wait(10)


@each_crash
def test_a_drain_that_slurm_has_forgotten_comes_back_with_its_hold(cluster, how):
    saved = dict(cluster.nodes)
    cluster.check("n1", "remap")
    crash(cluster, saved, how)
    assert cluster.drained == {"n1"}
    assert cluster.status()["nodes"]["n1"]["hold"]
    assert cluster.events == ["drain n1", "hold n1", "restore n1"]


@each_crash
def test_all_forgotten_drains_come_back_although_that_takes_several_batches(cluster_of, how):
    cluster = cluster_of(5, cap="100%")
    saved, names = dict(cluster.nodes), {"n1", "n2", "n3", "n4"}
    for name in names:
        cluster.report(name, "remap")
    cluster.wait()
    crash(cluster, saved, how)
    assert {name for name, node in cluster.status()["nodes"].items() if node["hold"]} == cluster.drained == names


def test_a_forgotten_drain_comes_back_although_a_new_reason_was_on_its_way(cluster):
    saved = dict(cluster.nodes)
    cluster.check("n1", "xid119")
    cluster.drain = refuse
    cluster.report("n1", "remap")
    cluster.wait()
    del cluster.drain
    crash(cluster, saved, "takeover")
    assert (cluster.drained, cluster.status()["nodes"]["n1"]["hold"]) == ({"n1"}, "the fault needs a repair")


def refuse(*_):
    raise SlurmError("scontrol gave no answer")


def test_a_forgotten_drain_comes_back_on_a_node_that_does_not_respond(cluster):
    saved = {**cluster.nodes, "n1": replace(cluster.nodes["n1"], state="DOWN", reason="Not responding")}
    cluster.check("n1", "remap")
    crash(cluster, saved, "takeover")
    assert (cluster.drained, cluster.events[-1]) == ({"n1"}, "restore n1")


def test_an_admins_drain_that_came_back_after_a_test_is_not_lost(shop):
    shop.cluster.drain("n1", "mine")
    shop.borrow("n1", named=True)
    saved = dict(shop.cluster.nodes)
    shop.cluster.ask("give-back", node="n1", borrower="admins")
    crash(shop.cluster, saved, "quick restart")
    assert (shop.cluster.drained, shop.cluster.nodes["n1"].reason) == ({"n1"}, "mine")


def test_slurms_start_is_read_only_if_a_recent_change_is_undone(cluster):
    cluster.check("n1", "xid79")
    cluster.check("n1", times=4)
    assert (cluster.events, set(cluster.reads)) == (["drain n1", "resume n1"], {"all"})


@pytest.mark.parametrize("has_restarted", [False, True])
def test_a_persons_resume_counts_at_once_if_slurm_has_not_started_since_it_showed_the_drain(cluster, has_restarted):
    cluster.check("n1", "remap")
    if has_restarted:
        cluster.slurm_started_at = cluster.now + 1
        cluster.wait(2)
    cluster.resume("n1")
    cluster.wait()
    assert (cluster.drained, cluster.events[-1]) == (set(), "resumed-by-other n1")


@each_crash
def test_a_persons_drain_after_the_crash_stays_theirs(cluster, how):
    theirs = {**cluster.nodes, "n1": replace(cluster.nodes["n1"], flags=frozenset({"DRAIN"}), reason="mine")}
    cluster.check("n1", "remap")
    crash(cluster, theirs, how)
    assert (cluster.nodes["n1"].reason, cluster.events[-1]) == ("mine", "taken-over n1")


@each_crash
@pytest.mark.parametrize("edit", ["{} (ticket 12)", "gpufleet: Xid 79, leave it to Ann"])
def test_a_reason_of_ours_that_a_person_has_edited_stays_theirs(cluster, how, edit):
    cluster.check("n1", "xid79")
    cluster.drain("n1", reason := edit.format(cluster.nodes["n1"].reason))
    crash(cluster, cluster.nodes, how)
    cluster.check("n1", times=4)
    assert (cluster.drained, cluster.nodes["n1"].reason, cluster.events[-1]) == ({"n1"}, reason, "taken-over n1")


def resumed_by_us(cluster):
    """It returns the nodes from before the resume."""
    cluster.check("n1", "xid79")
    saved = dict(cluster.nodes)
    cluster.check("n1", times=3)
    assert cluster.drained == set()
    return saved


@each_crash
def test_a_node_whose_resume_slurm_has_forgotten_returns_when_it_passes(cluster, how):
    crash(cluster, resumed_by_us(cluster), how)
    cluster.check("n1", times=3)
    assert (cluster.drained, cluster.events) == (set(), ["drain n1", "resume n1", "resume-lost n1", "resume n1"])


def test_the_summary_counts_a_forgotten_resume_as_time_out_of_service_and_not_as_a_new_fault(cluster):
    crash(cluster, resumed_by_us(cluster), "quick restart")
    assert [event.kind for event in events_in(cluster.audit_log[2])] == [EventKind.OUT]


def test_a_forgotten_resume_is_not_repeated_on_a_node_that_has_failed_since(cluster):
    saved = resumed_by_us(cluster)
    cluster.report("n1", "remap")
    crash(cluster, saved, "quick restart")
    assert (cluster.changes.count(("resume", "n1")), cluster.status()["nodes"]["n1"]["phase"]) == (1, "held")


def test_a_forgotten_resume_is_not_repeated_if_a_person_has_drained_the_node_since(cluster):
    saved = resumed_by_us(cluster)
    cluster.drain("n1", "mine")
    cluster.wait()
    crash(cluster, saved, "quick restart")
    cluster.check("n1", times=3)
    assert cluster.status()["nodes"]["n1"]["phase"] == "external"


def test_a_forgotten_new_reason_does_not_make_the_drain_somebody_elses(cluster):
    cluster.check("n1", "xid119")
    cluster.wait(60)
    saved = dict(cluster.nodes)
    cluster.check("n1", "remap")
    reason = cluster.nodes["n1"].reason
    crash(cluster, saved, "with the service")
    assert saved["n1"].reason != reason == cluster.nodes["n1"].reason
    assert cluster.status()["nodes"]["n1"]["hold"]


@pytest.mark.parametrize("between", ["new reason", "resume"])
def test_a_drain_stays_ours_if_slurm_has_forgotten_two_changes_and_then_crashes_again(cluster, between):
    cluster.check("n1", "xid119")
    cluster.wait(60)
    saved = dict(cluster.nodes)
    for findings in [["xid79"]] if between == "new reason" else [[]] * 3:
        cluster.report("n1", *findings)
        cluster.wait()
    cluster.report("n1", "remap")
    cluster.wait()
    reason = cluster.nodes["n1"].reason
    assert len(cluster.changes) == 3
    for _ in range(2):
        crash(cluster, saved, "with the service")
        assert (cluster.nodes["n1"].reason, cluster.status()["nodes"]["n1"]["phase"]) == (reason, "held")


def test_a_persons_resume_counts_if_slurm_had_saved_the_drain(cluster):
    resumed = dict(cluster.nodes)
    cluster.check("n1", "remap")
    cluster.wait(10)
    crash(cluster, resumed, "with the service")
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
