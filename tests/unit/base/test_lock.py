import os
import subprocess

import pytest

from gpufleet.admin import lock_holder
from gpufleet.admin.lock_holder import Holder
from gpufleet.base import lock
from gpufleet.errors import UserError


class Clock:
    def __init__(self):
        self.now = 1000.0
        self.meanwhile = lambda: None

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += seconds
        self.meanwhile()


@pytest.fixture(autouse=True)
def clock(tmp_path, monkeypatch):
    clock = Clock()
    monkeypatch.setattr(lock, "FOLDER", tmp_path / "locks")
    for module in (lock, lock_holder):
        monkeypatch.setattr(module, "time", clock)
    return clock


def request_of(admin, name="cluster"):
    return {"name": name, "run": admin, "who": f"site.yml by {admin}"}


def holder(admin, name="cluster", call=lambda function, request: function(request)):
    return Holder(request_of(admin, name), call, print)


def test_a_second_run_is_refused_and_told_who_runs_the_first(clock):
    holder("ann").acquire()
    clock.meanwhile = lambda: lock.take(request_of("ann"))
    with pytest.raises(UserError, match=r"another run is in progress: site\.yml by ann"):
        holder("bob").acquire()


def test_the_lock_of_a_machine_that_went_away_runs_out(clock):
    holder("ann").acquire()
    holder("bob").acquire()
    assert clock.now - 1000 == pytest.approx(lock.LEASE_S, abs=1)
    assert lock.take(request_of("ann"))["run"] == "bob"


def test_a_long_run_keeps_the_lock_and_frees_it_at_its_end(clock):
    holders = set()
    holder("ann").acquire()
    clock.meanwhile = lambda: holders.add(lock.take(request_of("bob"))["run"])
    holder("ann").keep(lambda: clock.now < 1000 + 2 * lock.LEASE_S, stop_run=pytest.fail)
    assert holders == {"ann"}
    assert lock.take(request_of("bob"))["run"] == "bob"


def test_a_run_that_was_cut_off_stops_if_another_took_over(clock):
    def call(function, request):
        if clock.now < 1000 + 2 * lock.LEASE_S:
            lock.take(request_of("bob"))
            raise UserError("unreachable")
        return function(request)

    stops = []
    holder("ann").acquire()
    holder("ann", call=call).keep(lambda: clock.now < 2000, lambda: stops.append(clock.now))
    lock.release(request_of("ann"))
    assert len(stops) == 1
    assert lock.take(request_of("cyd"))["run"] == "bob"


def test_a_lock_of_any_other_name_is_free(clock):
    holder("ann").acquire()
    holder("bob", "maintenance ../cluster").acquire()
    assert clock.now == 1000


def test_a_process_has_ended_even_before_its_parent_asks():
    with subprocess.Popen(["sleep", "60"]) as run:
        assert lock_holder.is_running(run.pid)
        run.kill()
        os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
        assert not lock_holder.is_running(run.pid)
    assert not lock_holder.is_running(run.pid)
