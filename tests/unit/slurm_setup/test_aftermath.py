import itertools

import pytest

from gpufleet.slurm.nodes import Node
from gpufleet.slurm.setup import node_watch

LOW = "Low socket*core*thread count, Low CPUs"


def drained(name, reason=LOW, *flags):
    return Node(name, flags=frozenset({"DRAIN", *flags}), reason=reason)


def invalid(name):
    return drained(name, LOW, "INVALID_REG")


class Cluster:
    def __init__(self):
        self.nodes, self.resumed = {}, []

    def watch(self, *nodes):
        self.nodes = {node.name: node for node in nodes}
        node_watch.watch_nodes({"check": False, "conf": "NodeName=a[1-2]"})

    def settle(self, *nodes):
        self.nodes = {node.name: node for node in nodes}
        return node_watch.settle_nodes({"awaited": ["a1", "a2"]})["lost"]


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    found = Cluster()
    monkeypatch.setattr(node_watch, "_PATH", tmp_path / "watched.json")
    monkeypatch.setattr(node_watch, "read_nodes", lambda: found.nodes)
    monkeypatch.setattr(node_watch, "resume", found.resumed.append)
    monkeypatch.setattr(node_watch, "is_active", lambda _: bool(found.nodes))
    monkeypatch.setattr(node_watch, "installed_files", dict)
    monkeypatch.setattr(node_watch.time, "sleep", lambda _: None)
    monkeypatch.setattr(node_watch.time, "monotonic", itertools.count().__next__)
    return found


def test_a_run_fails_until_the_change_is_undone_and_then_resumes_the_node(cluster):
    cluster.watch(Node("a1"), Node("a2"))
    assert cluster.settle(invalid("a1"), Node("a2")) == ["a1"]
    cluster.watch(invalid("a1"), Node("a2"))
    assert cluster.settle(invalid("a1"), Node("a2")) == ["a1"]
    assert cluster.resumed == []
    cluster.watch(invalid("a1"), Node("a2"))
    assert cluster.settle(drained("a1"), Node("a2")) == []
    assert cluster.resumed == ["a1"]


def test_a_run_that_was_cut_off_is_finished_by_the_next(cluster):
    cluster.watch(Node("a1"), Node("a2"))
    cluster.watch(invalid("a1"), Node("a2"))
    assert cluster.settle(drained("a1"), Node("a2")) == []
    assert cluster.resumed == ["a1"]


def test_a_drain_from_before_or_a_persons_during_the_run_is_left_alone(cluster):
    cluster.watch(invalid("a1"), Node("a2"))
    assert cluster.settle(drained("a1"), drained("a2", "new fans")) == []
    assert cluster.resumed == []


def test_a_person_takes_a_drain_over_by_changing_its_reason(cluster):
    cluster.watch(Node("a1"), Node("a2"))
    cluster.settle(invalid("a1"), invalid("a2"))
    mine = f"{LOW}, mine"
    cluster.watch(drained("a1", mine, "INVALID_REG"), drained("a2", mine, "INVALID_REG"))
    assert cluster.settle(drained("a1", mine, "INVALID_REG"), drained("a2", mine)) == []
    assert cluster.resumed == []


def test_a_later_fault_of_the_node_is_not_ours(cluster):
    cluster.watch(Node("a1"), Node("a2"))
    cluster.settle(Node("a1"), Node("a2"))
    cluster.watch(drained("a1"), Node("a2"))
    cluster.settle(drained("a1"), Node("a2"))
    assert cluster.resumed == []


def test_a_first_run_fails_only_if_no_node_works_and_a_right_profile_resumes_them(cluster):
    cluster.watch()
    assert cluster.settle(invalid("a1"), invalid("a2")) == ["a1", "a2"]
    cluster.watch(invalid("a1"), invalid("a2"))
    assert cluster.settle(drained("a1"), invalid("a2")) == []
    assert cluster.resumed == ["a1"]


def test_a_node_that_answered_before_and_no_longer_does_fails_the_run(cluster):
    silent = frozenset({"NOT_RESPONDING"})
    cluster.watch(Node("a1"), Node("a2", flags=silent))
    assert cluster.settle(Node("a1", flags=silent), Node("a2", flags=silent)) == ["a1"]
