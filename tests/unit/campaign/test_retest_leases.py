"""After a mass fault, a campaign borrows hundreds of nodes. Each request waits for a round of the controller."""

import threading
from types import SimpleNamespace

import pytest

from gpufleet.bench.campaign import retest
from gpufleet.errors import UserError

HOSTS = [f"n{number}" for number in range(400)]


@pytest.fixture
def controller(monkeypatch):
    controller = SimpleNamespace(leases={}, refused=(), one_round=threading.Barrier(8, timeout=5))

    def start_retest(host, _, seconds):
        controller.one_round.wait()
        if host in controller.refused:
            raise UserError(f"{host}: it is not drained")
        controller.leases[host] = seconds

    client = SimpleNamespace(start_retest=start_retest, end_retest=lambda host, _: controller.leases.pop(host, None))
    monkeypatch.setattr(retest.Client, "of_this_cluster", lambda: client)
    for name in ("create", "delete"):
        monkeypatch.setattr(retest.reservations, name, lambda *_: None)
    return controller


def borrowed():
    return retest.in_service_for_retest("c", SimpleNamespace(hosts=HOSTS, retested=HOSTS), "root")


def test_many_nodes_share_a_round_and_their_leases_end_before_the_reservation(controller):
    with borrowed():
        assert controller.leases == dict.fromkeys(HOSTS, 130)
    assert controller.leases == {}


def test_a_refusal_names_the_node_and_all_are_given_back(controller):
    controller.refused = ["n7"]
    with pytest.raises(UserError, match=r"^n7: it is not drained"), borrowed():
        pass
    assert controller.leases == {}
