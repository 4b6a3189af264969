"""Nodes that power saving has switched off."""

import pytest

from gpufleet.controller.status_text import cluster_text
from gpufleet.slurm import power_state

ASLEEP, WAKING = frozenset({"POWERED_DOWN"}), frozenset({"POWERING_UP"})


@pytest.fixture
def pair(cluster_of, tmp_path, monkeypatch):
    """n1 is awake and well, and n2 has been silent for a day."""
    monkeypatch.setattr(power_state, "notes_folder", lambda: tmp_path)
    cluster = cluster_of(2)
    cluster.check("n2")
    cluster.wait(86400)
    cluster.check("n1")
    return cluster


@pytest.mark.parametrize(("flags", "power"), [(ASLEEP, "switched off"), (WAKING, "waking")])
def test_a_sleeping_node_is_asleep_and_not_unknown(pair, flags, power):
    pair.set("n2", flags=flags)
    status = pair.status()
    assert status["status"] == "ok"
    assert cluster_text(status).splitlines()[0] == f"asleep   n2   1 node   {power}"
    assert pair.metrics['gpufleet_node_status{slurm_node="n2"}'] == -1


def test_a_node_that_was_left_on_must_still_report(pair):
    power_state.PowerNote(switched_off=False).save("n2")
    pair.set("n2", flags=ASLEEP)
    assert pair.status()["nodes"]["n2"]["status"] == "unknown"


def test_a_node_that_did_not_wake_fails_with_the_cause(pair):
    power_state.PowerNote(switched_off=False, problem="not switched on: no BMC").save("n2")
    pair.set("n2", state="DOWN", flags=ASLEEP, reason="ResumeTimeout reached")
    node = pair.status()["nodes"]["n2"]
    assert node["status"] == "fail"
    assert node["findings"][0]["summary"] == "did not wake in time: not switched on: no BMC"
    assert not pair.changes


@pytest.mark.parametrize("slurms_reason", ["ResumeTimeout reached", "new fan : ResumeTimeout reached"])
def test_a_drain_that_slurm_drops_as_it_gives_up_is_put_back(pair, slurms_reason):
    pair.set("n2", flags=WAKING | {"DRAIN"}, reason="new fan")
    pair.wait()
    pair.set("n2", state="DOWN", flags=ASLEEP, reason=slurms_reason)
    pair.wait()
    pair.wait()
    assert (pair.changes, pair.nodes["n2"].reason) == ([("drain", "n2")], "new fan")


@pytest.mark.parametrize("may_drain", [True, False])
@pytest.mark.parametrize("restarts", [True, False])
def test_putting_a_drain_back_is_logged_and_outlives_a_restart(pair, may_drain, restarts):
    pair.restart(drain=may_drain)
    pair.set("n2", flags=WAKING | {"DRAIN"}, reason="new fan")
    pair.wait()
    if restarts:
        pair.restart()
    pair.set("n2", state="DOWN", flags=ASLEEP, reason="ResumeTimeout reached")
    pair.wait()
    pair.wait()
    assert (pair.drained, pair.nodes["n2"].reason) == ({"n2"}, "new fan")
    assert pair.events == (["taken-out n2", "restore n2"])
    assert pair.status()["nodes"]["n2"]["drain"] == "other"


def test_our_own_drain_is_still_ours_once_it_is_put_back(pair):
    pair.check("n2", "remap")
    pair.set("n2", flags=WAKING | {"DRAIN"})
    pair.wait()
    pair.set("n2", state="DOWN", flags=ASLEEP, reason="ResumeTimeout reached")
    node = pair.status()["nodes"]["n2"]
    assert (node["drain"], bool(node["hold"])) == ("gpufleet", True)
    assert pair.events == ["drain n2", "hold n2", "restore n2"]


@pytest.mark.parametrize("flags", [ASLEEP, WAKING])
def test_a_reason_that_slurm_forgets_as_slurmd_starts_is_put_back(pair, flags):
    pair.set("n2", flags=flags | {"DRAIN"}, reason="new fan")
    pair.wait()
    pair.set("n2", flags=frozenset({"DRAIN"}), reason="")
    pair.wait()
    pair.wait()
    assert (pair.changes, pair.nodes["n2"].reason) == ([("drain", "n2")], "new fan")


@pytest.mark.parametrize(("flags", "reason"), [(frozenset(), ""), (frozenset({"DRAIN"}), "new disk")])
def test_what_a_person_does_to_a_sleeping_drained_node_stands(pair, flags, reason):
    pair.set("n2", flags=ASLEEP | {"DRAIN"}, reason="new fan")
    pair.wait()
    pair.set("n2", flags=flags, reason=reason)
    pair.wait()
    assert (pair.changes, pair.nodes["n2"].reason) == ([], reason)
