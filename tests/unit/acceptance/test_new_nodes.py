"""The playbooks' steps that keep jobs off a new node until gpufleet-controller has drained it."""

from types import SimpleNamespace

import pytest

from gpufleet.errors import UserError
from gpufleet.node_changes import new_nodes
from gpufleet.slurm.nodes import Node

RUN = {"check": False, "nodes": [], "conf": "NodeName=a[1-3]\n"}


@pytest.fixture
def site(monkeypatch, tmp_path):
    site = SimpleNamespace(nodes=["a1"], reserved={}, answers=[], accept_new_nodes=True, repair=False)
    site.ask = lambda request, nodes: site.answers.pop(0)
    monkeypatch.setattr(new_nodes, "_PATH", tmp_path / "new-nodes.json")
    monkeypatch.setattr(new_nodes, "installed_files", dict)
    monkeypatch.setattr(new_nodes, "is_active", lambda unit: bool(site.nodes))
    monkeypatch.setattr(new_nodes, "read_nodes", lambda: {name: Node(name) for name in site.nodes})
    monkeypatch.setattr(new_nodes.time, "sleep", lambda seconds: None)
    monkeypatch.setattr(new_nodes.ServiceSettings, "load", lambda path: site)
    monkeypatch.setattr(new_nodes.Client, "of_this_cluster", lambda: site)
    monkeypatch.setattr(new_nodes.reservations, "starting_with", lambda prefix: site.reserved)
    monkeypatch.setattr(new_nodes.reservations, "delete", lambda name: site.reserved.pop(name, None))
    for change in ("create", "set_nodes"):
        monkeypatch.setattr(new_nodes.reservations, change, lambda name, hosts, *_: site.reserved.update({name: hosts}))
    return site


@pytest.fixture
def added(site):
    assert new_nodes.note(RUN)["joining"] == ["a2", "a3"]
    site.nodes = ["a1", "a2", "a3"]
    assert new_nodes.reserve(RUN)["changed"]
    return site


def test_the_reservation_ends_only_when_all_are_drained_and_a_rerun_changes_nothing(added):
    assert new_nodes.reserved() == {"a2", "a3"}
    added.answers = [{"drained": ["a2"], "waiting": []}, {"drained": ["a2", "a3"], "waiting": []}]
    assert "gpufleet accept 'a[2-3]'" in new_nodes.hand_over(RUN)["msg"]
    assert (added.answers, added.reserved) == ([], {})
    assert not any(step(RUN)["changed"] for step in (new_nodes.note, new_nodes.reserve, new_nodes.hand_over))


def test_a_controller_that_does_not_drain_them_leaves_them_reserved(added, monkeypatch):
    monkeypatch.setattr(new_nodes, "_HAND_OVER_S", -1)
    added.answers = [{"drained": ["a2"], "waiting": ["a3"]}]
    with pytest.raises(UserError, match="It has not drained a3"):
        new_nodes.hand_over(RUN)
    assert new_nodes.reserved() == {"a2", "a3"}


def test_turning_the_setting_off_frees_them(added):
    added.accept_new_nodes = False
    assert (new_nodes.hand_over(RUN)["changed"], added.reserved) == (True, {})


def test_a_replaced_node_joins_the_reservation(added):
    new_nodes.reserve({**RUN, "nodes": ["a1"]})
    assert new_nodes.reserved() == {"a1", "a2", "a3"}


def test_a_first_run_that_was_interrupted_after_slurmctld_started_is_finished_by_the_next(site):
    site.nodes = []
    assert new_nodes.note(RUN)["joining"] == []
    site.nodes = ["a1", "a2", "a3"]
    new_nodes.note(RUN)
    new_nodes.reserve(RUN)
    assert new_nodes.reserved() == {"a1", "a2", "a3"}


def test_check_mode_only_tells(site):
    assert "a[2-3]: new" in new_nodes.note({**RUN, "check": True})["msg"]
    assert not new_nodes.reserve(RUN)["changed"]
