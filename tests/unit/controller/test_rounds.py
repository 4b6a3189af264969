"""How often Slurm is read, and that a node is read again just before it is changed."""

from contextlib import suppress
from types import SimpleNamespace

import pytest

from gpufleet.controller import loop, slurm_exporter


def test_two_changes_go_one_by_one_with_a_reading_before_and_after_each(cluster_of):
    cluster = cluster_of(30)
    for name in ("n1", "n2"):
        cluster.report(name, "xid79")
    cluster.wait()
    assert (cluster.reads, cluster.drained) == (["all"] * 3, {"n1", "n2"})


@pytest.mark.parametrize("planned", ["drain", "resume"])
def test_a_persons_drain_during_the_round_is_left_alone(cluster_of, planned):
    cluster = cluster_of(30, passes_to_resume=1)
    if planned == "resume":
        cluster.check("n2", "xid79")
    drain = cluster.drain

    def drain_while_a_person_drains_n2(name, reason):
        drain(name, reason)
        cluster.set("n2", flags=frozenset({"DRAIN"}), reason="mine")

    cluster.drain, cluster.changes = drain_while_a_person_drains_n2, []
    cluster.report("n1", "xid79")
    cluster.check("n2", *["xid79"] * (planned == "drain"))
    assert (cluster.changes, cluster.nodes["n2"].reason) == ([("drain", "n1")], "mine")


def test_the_last_usable_node_stays_if_a_person_drains_the_others_during_a_slow_round(cluster_of):
    cluster = cluster_of(3, cap="100%")
    drain = cluster.drain

    def drain_slowly_while_a_person_drains_n3(name, reason):
        cluster.set("n3", flags=frozenset({"DRAIN"}), reason="mine")
        cluster.now += 2
        drain(name, reason)

    cluster.drain = drain_slowly_while_a_person_drains_n3
    cluster.report("n1", "xid79")
    cluster.check("n2", "xid79")
    assert (cluster.changes, cluster.status()["nodes"]["n2"]["waiting"]) == ([("drain", "n1")], "cap")


def test_users_share_a_round_for_two_seconds_and_root_gets_a_new_one(cluster):
    def reads_after(seconds, uid):
        cluster.now += seconds
        cluster.status(uid=uid)
        return len(cluster.reads)

    assert [reads_after(seconds, 1000) for seconds in (0, 0, 1.9, 0.2, 1)] == [1, 1, 1, 2, 2]
    assert reads_after(0, 0) == 3


class Stop(BaseException):
    pass


@pytest.mark.parametrize("slurm_is_up", [True, False])
def test_the_exporter_uses_the_rounds_nodes_and_does_not_read_them_again(cluster, monkeypatch, slurm_is_up):
    def stop(_seconds):
        raise Stop

    for module in (loop, slurm_exporter):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: cluster.now, sleep=stop))
    monkeypatch.setattr(slurm_exporter, "read_queue", list)
    exporter = slurm_exporter.SlurmExporter(cluster.folder)
    cluster.report("n1", "xid79")
    cluster.slurm_is_up = slurm_is_up
    with suppress(Stop):
        cluster.controller.run(after_round=exporter.set_snapshot)
    with suppress(Stop):
        exporter.run()
    metrics = (cluster.folder / "slurm.prom").read_text()
    assert f"\ngpufleet_slurm_up {slurm_is_up:d}\n" in metrics
    assert ('slurm_node="n1",state="drained"' in metrics) == slurm_is_up
    assert cluster.reads.count("all") == 1 + slurm_is_up  # before and after the drain
