"""`gpufleet accept` for the nodes that an admin names, and new nodes."""

import pytest

from gpufleet.controller import roster
from gpufleet.errors import UserError
from gpufleet.slurm import nodes as slurm

REASON = '"new" fan | it\'s ticket 7\\b'


@pytest.fixture(params=[True, False], ids=["drains", "observes"])
def shop(workshop_of, request):
    return workshop_of(3, repair=False, drain=request.param, cap="1", accept_new_nodes=True)


def accept(shop, outcome, name="n1", keep_drained=False):
    shop.tick()
    shop.borrow(name, named=True)
    assert shop.of(name)["phase"] == "testing"
    if outcome == "dies":
        shop.run(2, seconds=40)
    else:
        shop.finish(name, "admins", outcome, named=True, keep_drained=keep_drained)
    shop.run(2)


@pytest.mark.parametrize(
    ("outcome", "keep_drained", "reason"),
    [
        ("passed", False, ""),
        ("passed", True, REASON),
        *((each, False, REASON) for each in ("failed", "incomplete", "dies")),
    ],
)
def test_an_admins_reason_comes_back_exactly_unless_the_node_passes(shop, outcome, keep_drained, reason):
    shop.cluster.drain("n1", REASON)
    accept(shop, outcome, keep_drained=keep_drained)
    assert (shop.nodes["n1"].reason, shop.of()["phase"]) == (reason, "external" if reason else "in-service")


def test_scontrol_gets_the_reason_in_the_quotes_that_it_removes(monkeypatch):
    calls = []
    monkeypatch.setattr(slurm, "run_slurm", lambda *argv: calls.append(argv[-1]))
    slurm.restore_drain("n1", REASON)
    assert calls == [f'Reason="{REASON}"']


@pytest.mark.parametrize(
    ("outcome", "keep_drained", "hold"),
    [
        ("passed", False, None),
        ("incomplete", False, None),
        ("passed", True, "an admin has asked to keep it drained"),
        ("failed", False, "it has failed a load test"),
        ("dies", False, "its load test ended without a result"),
    ],
)
def test_a_node_in_service_is_drained_and_held_if_it_fails_or_the_test_dies(shop, outcome, keep_drained, hold):
    accept(shop, outcome, keep_drained=keep_drained)
    assert (shop.of()["hold"], shop.nodes["n1"].is_drained) == (hold, bool(hold))


def test_a_node_that_is_given_back_without_a_result_is_drained_before_its_reservation_goes(shop):
    shop.borrow("n1", named=True)
    shop.cluster.ask("give-back", node="n1", borrower="admins")
    assert shop.cluster.drained == {"n1"}


def test_a_killed_test_of_many_nodes_drains_no_more_than_the_cap(shop):
    for name in ("n1", "n2"):
        shop.borrow(name, named=True)
    shop.run(2, seconds=40)
    assert (shop.cluster.drained, shop.of("n2")["waiting"]) == ({"n1"}, "cap")


def test_a_stopped_service_does_not_make_the_test_look_dead(shop):
    shop.borrow("n1", named=True)
    shop.cluster.now += 100
    shop.cluster.restart()
    shop.tick()
    shop.borrow("n1", named=True)
    assert shop.of()["phase"] == "testing"


@pytest.mark.parametrize(("outcome", "phase"), [("passed", "in-service"), ("failed", "held"), ("dies", "held")])
def test_a_pass_ends_a_hold(shop, outcome, phase):
    drain = shop.cluster.settings.drain
    shop.cluster.restart(drain=True)
    shop.cluster.check("n1", "remap")
    shop.cluster.restart(drain=drain)
    accept(shop, outcome)
    assert shop.of()["phase"] == phase


@pytest.mark.parametrize("before", [REASON, ""])
@pytest.mark.parametrize("reason", [REASON, "mine now"])
def test_an_admins_drain_during_the_test_stays(shop, before, reason):
    if before:
        shop.cluster.drain("n1", before)
    shop.borrow("n1", named=True)
    shop.cluster.drain("n1", reason)
    with pytest.raises(UserError, match="taken back during the test"):
        shop.borrow("n1", named=True)
    shop.finish("n1", "admins", "passed", named=True)
    assert shop.nodes["n1"].reason == reason


def test_an_admins_reason_comes_back_if_the_load_crashes_the_node(shop):
    shop.cluster.drain("n1", REASON)
    shop.borrow("n1", named=True)
    shop.flag("n1", state="DOWN", reason="Node unexpectedly rebooted")
    shop.tick()
    assert (shop.nodes["n1"].reason, shop.of()["lent_to"]) == (REASON, None)


@pytest.mark.parametrize(
    ("reason", "named", "refusal"),
    [("mine", False, "not gpufleet's"), ("rolling maintenance: driver", True, "a playbook has drained it")],
)
def test_some_drains_are_not_lent(shop, reason, named, refusal):
    shop.cluster.drain("n1", reason)
    with pytest.raises(UserError, match=refusal):
        shop.borrow("n1", named=named)
    assert shop.nodes["n1"].reason == reason


def test_only_root_sends_a_result_and_a_failure_needs_its_finding(shop):
    with pytest.raises(UserError, match="only root"):
        shop.cluster.ask("test-result", uid=1000)
    with pytest.raises(UserError, match="not understood"):
        shop.finish("n1", "admins", "failed", finding=None)


def test_new_nodes_are_drained_when_slurm_gets_them_and_leave_the_cap_to_faults(shop):
    new = {name: shop.nodes.pop(name) for name in ("n2", "n3")}
    shop.nodes["n4"] = slurm.Node("n4", partitions=("gpu",), booted_at=1)
    roster.FILE.write_text(roster.as_text(["n1", "n4"]))
    assert shop.cluster.ask("new-nodes", nodes=["n2", "n3", "n4"]) == {"drained": [], "waiting": ["n2", "n3"]}
    shop.cluster.restart()
    shop.nodes.update(new)
    shop.flag("n3", state="DOWN", reason="Not responding")
    assert shop.cluster.ask("new-nodes", nodes=["n2", "n3"]) == {"drained": ["n2", "n3"], "waiting": []}
    shop.machines["n1"].fault = "xid79"
    shop.run(5)
    assert shop.cluster.drained - {"n1"} == {"n2", "n3"}
    assert shop.of()["waiting"] != "cap"
    assert shop.nodes["n2"].reason == "gpufleet: new node, not tested yet; next: gpufleet accept n2"
    accept(shop, "passed", "n2")
    assert (shop.of("n2")["phase"], shop.record("n2").drained_at) == ("in-service", [])


def test_replaced_hardware_is_new_and_with_repairs_on_it_is_tested_without_help(workshop_of):
    shop = workshop_of(accept_new_nodes=True)
    shop.tick()
    shop.cluster.ask("new-hardware", nodes=["n1"], by="admin")
    assert shop.cluster.drained == {"n1"}
    assert (shop.settle(), shop.cluster.drained) == ("test", set())


def test_an_admins_test_ends_the_alert_for_a_suspect_verdict(shop):
    accept(shop, "passed")
    assert shop.record().benchmark_skipped_at


def test_a_release_ends_the_alerts_for_warnings_and_for_a_suspect_verdict(shop):
    shop.cluster.check("n1", "xid13")
    shop.cluster.release("n1")
    assert shop.record().clearance
    assert shop.record().benchmark_skipped_at == shop.cluster.now
