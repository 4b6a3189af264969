import os
import stat
import tarfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpufleet.agent import archives, orders
from gpufleet.protocol.reports import AgentTask

RESET, EVIDENCE = AgentTask.RESET_GPUS, AgentTask.COLLECT_EVIDENCE


@pytest.fixture
def stalled(node):
    """The reset stalls at its first change, until the test ends or sets `go_on`."""
    events = SimpleNamespace(reached=threading.Event(), go_on=threading.Event())
    node.hooks["systemctl stop dcgm"] = lambda: events.reached.set() or not events.go_on.wait(10)
    yield events
    events.go_on.set()
    node.agent._orders._worker.join(10)


def test_an_order_is_carried_out_once_however_often_it_comes(node):
    first = node.order(RESET).order_result
    for interruption in (node.check, node.start_agent, lambda: node.boot("second")):
        interruption()
        node.check()
        assert (node.finish().order_result, node.resets) == (first, 1)
    assert node.order(RESET, first.order_at - 1).order_result == first
    assert node.order(RESET).order_result.order_at > first.order_at
    assert node.resets == 2


@pytest.mark.parametrize(("age_s", "uptime_s"), [(601, 10**6), (100, 90)])
def test_an_old_order_is_refused_and_so_is_one_from_before_the_boot(node, age_s, uptime_s):
    node.uptime_s = uptime_s
    assert "too late" in node.order(RESET, time.time() - age_s).order_result.detail
    assert node.resets == 0


def test_an_order_that_is_withdrawn_while_it_waits_for_the_checks_is_not_carried_out(node):
    node.check()
    with node.agent._orders.gpus_lock:
        for order in ({"at": time.time(), "task": RESET.value}, None):
            node.answer["order"] = order
            node.agent.report()
    assert "withdrawn" in node.finish().order_result.detail
    assert node.resets == 0


def test_an_order_that_cannot_be_recorded_is_not_carried_out(node):
    (node.folder / "state/order.json").mkdir(parents=True)
    assert "order.json: cannot be written" in node.order(RESET).order_result.detail
    assert node.resets == 0


def test_a_damaged_record_repeats_no_order_and_blocks_no_new_one(node):
    node.order(RESET)
    (node.folder / "state/order.json").write_text("{")
    node.start_agent()
    node.check()
    assert (node.finish().order_result.succeeded, node.resets) == (False, 1)
    assert node.order(RESET).order_result.succeeded


def test_during_a_reset_the_reports_go_on_and_the_checks_wait(node, stalled):
    node.send(RESET)
    assert stalled.reached.wait(10)
    node.commands.clear()
    checks = threading.Thread(target=node.agent.check)
    checks.start()
    checks.join(0.05)
    assert node.agent.report()
    assert (node.reports[-1].order_result, node.commands) == (None, [])
    stalled.go_on.set()
    checks.join(10)
    assert node.finish().order_result.succeeded


def test_a_success_is_reported_only_with_checks_that_ran_after_it(node):
    node.send(RESET)
    node.agent._check_now.clear()
    node.agent._orders._supervisor.join(10)
    node.agent.report()
    assert node.reports[-1].order_result is None
    assert node.check().order_result.succeeded


def test_an_order_that_hangs_fails_at_its_deadline_and_resets_nothing_later(node, stalled, monkeypatch):
    monkeypatch.setattr(orders, "_LIMIT_S", 0.05)
    setup = node.setup
    assert "has not ended in" in node.order(RESET).order_result.detail
    assert "still hangs" in node.order(RESET).order_result.detail
    stalled.go_on.set()
    node.agent._orders._worker.join(10)
    assert (node.resets, node.setup) == (0, setup)


def test_a_bug_fails_the_order_and_not_the_agent(node):
    node.hooks["systemctl list-units"] = lambda: 1 / 0
    assert "ZeroDivisionError" in node.order(RESET).order_result.detail


@pytest.mark.usefixtures("open_umask")
def test_the_evidence_is_for_root_only_and_only_the_newest_archives_stay(node):
    folder = node.folder / "state/evidence"
    folder.mkdir(parents=True)
    for age, name in enumerate(["evidence-c.tar.gz", "evidence-b.tar.gz", "evidence-a.tar.gz", ".evidence-x", "notes"]):
        (folder / name).touch()
        os.utime(folder / name, (1000 - age, 1000 - age))
    node.log_xid(79)
    path = Path(node.order(EVIDENCE).order_result.detail)
    assert {each.name for each in folder.iterdir()} == {path.name, "evidence-c.tar.gz", "evidence-b.tar.gz", "notes"}
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, path)] == [0o700, 0o600]
    with tarfile.open(path) as archive:
        assert b"Xid 79" in archive.extractfile(f"{path.name.removesuffix('.tar.gz')}/README.txt").read()


@pytest.mark.parametrize(
    ("name", "value", "why"),
    [
        ("_MAX_MIB", 0, "more than 0 MiB"),
        ("shutil", SimpleNamespace(disk_usage=lambda path: SimpleNamespace(free=100)), "nearly full"),
    ],
)
def test_the_evidence_fills_no_disk(node, monkeypatch, name, value, why):
    monkeypatch.setattr(archives, name, value)
    result = node.order(EVIDENCE).order_result
    assert not result.succeeded
    assert why in result.detail
    assert not list(node.folder.glob("state/evidence/*"))
