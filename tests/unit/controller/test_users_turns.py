"""Many users who ask for the status must leave the service time for the agents' reports."""

from types import SimpleNamespace

import pytest

from gpufleet.controller import users_turns
from gpufleet.errors import UserError


def test_a_user_waits_in_proportion_to_the_last_answers_cpu_and_root_does_not(cluster, monkeypatch):
    cpu_s, pauses = iter([0, 0.5, 1, 1.5]), []
    clock = SimpleNamespace(monotonic=lambda: 100, thread_time=lambda: next(cpu_s), sleep=pauses.append)
    monkeypatch.setattr(users_turns, "time", clock)
    for uid in (1000, 0, 1001):
        assert len(cluster.status(uid=uid)["nodes"]) == 5
    assert pauses == [0, 4.5]


def test_users_are_answered_one_at_a_time_and_an_error_ends_the_turn(cluster, monkeypatch):
    monkeypatch.setattr(users_turns, "_WAIT_S", 0)
    with cluster.controller.users_turns.taken():
        with pytest.raises(UserError, match="busy with other users"):
            cluster.status(uid=1000)
        assert cluster.status()["nodes"]
    with pytest.raises(UserError, match="no such node"):
        cluster.status("n99", uid=1000)
    assert cluster.status(uid=1000)["nodes"]
