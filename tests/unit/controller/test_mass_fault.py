"""Many nodes fail at once. They are drained in batches, under the same rules as one node."""

import errno
import json
import shutil

import pytest

from gpufleet.controller import changes
from gpufleet.slurm.command import SlurmError

from .test_failing_disk import Disk


@pytest.fixture
def failing(cluster_of):
    def make(count, size, **settings):
        cluster = cluster_of(size, **settings)
        for name in names(count):
            cluster.report(name, "xid79")
        return cluster

    return make


def names(count):
    return [f"n{number}" for number in range(1, count + 1)]


def before_each_batch(monkeypatch, action):
    """After the nodes were read and the intents saved."""
    tell_slurm = changes.tell_slurm
    monkeypatch.setattr(
        changes, "tell_slurm", lambda steps, nodes: (action([step.node for step in steps]), tell_slurm(steps, nodes))[1]
    )


def test_slurm_is_read_once_for_each_batch_and_the_cap_holds(failing):
    cluster = failing(150, 1000)
    cluster.wait()
    assert (cluster.drained, len(cluster.reads)) == (set(names(100)), 10)
    assert cluster.metrics["gpufleet_drain_cap_reached"] == 1
    assert sorted(event for event in cluster.events if event.startswith("drain n")) == sorted(
        f"drain {name}" for name in names(100)
    )


def test_each_intent_is_on_disk_before_slurm_is_told(failing, monkeypatch):
    cluster, saved = failing(20, 200), []

    def look(batch):
        nodes = json.loads((cluster.folder / "state.json").read_text())["nodes"]
        saved.extend(nodes[name]["intent"]["node"] for name in batch)

    before_each_batch(monkeypatch, look)
    cluster.wait()
    assert saved == names(20)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("victim", ["n1", "n6", "n12", "n20"])
def test_a_kill_in_the_middle_of_a_batch_loses_and_repeats_nothing(failing, victim):
    cluster = failing(30, 200)
    drain = cluster.drain

    def drain_or_die(name, reason):
        if name == victim:
            raise Killed
        drain(name, reason)

    cluster.drain = drain_or_die
    with pytest.raises(Killed):
        cluster.wait()
    cluster.drain = drain
    cluster.restart()
    for name in reversed(names(30)):
        cluster.check(name, "xid79")
    ours = {name for name, node in cluster.status()["nodes"].items() if node["drain"] == "gpufleet"}
    assert (ours, len(ours), len(cluster.changes)) == (cluster.drained, 20, 20)
    assert sum(event.startswith("drain n") for event in cluster.events) == 20


def test_on_a_full_disk_all_are_drained_and_known_as_ours_after_a_reboot(failing, monkeypatch):
    cluster = failing(20, 200)
    Disk(cluster.folder, monkeypatch, errno.ENOSPC)
    cluster.wait()
    shutil.rmtree(cluster.memory_folder)
    cluster.restart()
    assert [name for name, node in cluster.status()["nodes"].items() if node["drain"] == "gpufleet"] == names(20)


def test_one_refusal_stops_no_other_drain(failing):
    cluster = failing(20, 200)
    drain = cluster.drain

    def refuse_one(name, reason):
        if name == "n10":
            raise SlurmError("refused")
        drain(name, reason)

    cluster.drain = refuse_one
    cluster.wait()
    assert (cluster.drained, cluster.controller.problem) == (set(names(20)) - {"n10"}, "refused")


@pytest.mark.parametrize("planned", ["drain", "resume"])
def test_a_persons_drain_between_the_reading_and_the_batch_stays_theirs(failing, monkeypatch, planned):
    cluster = failing(20, 200, passes_to_resume=1)
    if planned == "resume":
        cluster.wait()
        cluster.now += 10
        for name in names(20):
            cluster.report(name)
    before_each_batch(monkeypatch, lambda batch: "n12" in batch and cluster.drain("n12", "mine"))
    cluster.wait()
    assert (cluster.nodes["n12"].reason, cluster.status()["nodes"]["n12"]["drain"]) == ("mine", "other")
    assert cluster.drained == (set(names(20)) if planned == "drain" else {"n12"})


def test_a_persons_drain_that_they_have_ended_is_not_put_back(failing, monkeypatch):
    cluster = failing(20, 200)
    before_each_batch(monkeypatch, lambda batch: "n12" in batch and (cluster.drain("n12", "x"), cluster.resume("n12")))
    cluster.wait()
    assert cluster.status()["nodes"]["n12"]["drain"] == "gpufleet"


def test_the_last_usable_node_stays_if_a_person_drains_others_between_two_batches(failing, monkeypatch):
    cluster = failing(19, 20, cap="100%")
    before_each_batch(monkeypatch, lambda batch: "n5" in batch and cluster.drain("n20", "mine"))
    cluster.wait()
    assert set(cluster.nodes) - cluster.drained == {"n19"}


def test_the_metrics_stay_fresh_while_slurm_is_slow(failing, monkeypatch):
    cluster, ages = failing(0, 1000), []
    cluster.wait()
    for name in names(100):
        cluster.report(name, "xid79")

    def take_long(_batch):
        cluster.now += 8
        ages.append(cluster.now - cluster.metrics["gpufleet_controller_timestamp_seconds"])

    before_each_batch(monkeypatch, take_long)
    cluster.wait(0)
    assert ages == [8] * 9


def test_a_persons_drain_just_before_a_single_change_stays_theirs_too(cluster, monkeypatch):
    """Reading thousands of nodes takes long enough for one."""
    cluster.wait()
    before_each_batch(monkeypatch, lambda _: cluster.drain("n1", "mine"))
    cluster.check("n1", "xid79")
    assert (cluster.nodes["n1"].reason, cluster.status()["nodes"]["n1"]["drain"]) == ("mine", "other")
