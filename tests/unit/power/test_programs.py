"""The suspend and resume programs, and the gate, with a Slurm, a BMC and a clock that the test moves."""

from types import SimpleNamespace

import pytest

from gpufleet.findings import Finding, Status
from gpufleet.health.checker import CheckResults
from gpufleet.power import gate, programs, switching, waking
from gpufleet.power.bmc import Bmc, BmcError, PowerRequest
from gpufleet.power.settings import PowerSettings
from gpufleet.slurm import running_config
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.nodes import Node, parse_nodes
from gpufleet.slurm.power_state import PowerPhase, PowerState, read_power_states
from gpufleet.slurm.queue import QueuedJob

SETTINGS = PowerSettings({"a1": Bmc("command", command="/bin/switch")}, suspend_seconds=300, resume_seconds=1800)


def node_in(state, name="a1"):
    return parse_nodes(f"NodeName={name}\n   State={state}\n")[name]


class Rig:
    """The node a1. `on_pause` runs whenever a program waits."""

    def __init__(self):
        self.state, self.jobs, self.on, self.now = "IDLE+POWERING_DOWN", [], True, 0.0
        self.orders, self.obeys, self.lost_answers = [], set(PowerRequest), 0
        self.rejects, self.on_pause = set(), lambda: None

    def read_nodes(self, *names):
        if not self.state:
            raise SlurmError("scontrol gave no answer")
        return {"a1": node_in(self.state)}

    def is_on(self):
        return self.on

    def send(self, order):
        if order in self.rejects:
            raise BmcError(f"{order.value} is not supported")
        self.orders.append(order)
        if order in self.obeys:
            self.on = order is PowerRequest.ON
        if self.lost_answers:
            self.lost_answers -= 1
            raise BmcError("no answer")

    def pause(self, seconds):
        self.now += seconds
        assert self.now < 3600, "it waits for ever"
        self.on_pause()

    @property
    def sleep(self):
        return read_power_states(self.read_nodes().values()).get("a1")


@pytest.fixture
def rig(monkeypatch):
    rig = Rig()
    for module in (programs, gate):
        monkeypatch.setattr(module, "read_nodes", rig.read_nodes)
    for module in (programs, gate, switching):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=rig.pause, monotonic=lambda: rig.now))
    monkeypatch.setattr(running_config, "run_slurm", lambda *words: "")
    monkeypatch.setattr(programs, "read_queue", lambda: rig.jobs)
    monkeypatch.setattr(programs, "switch_for", lambda settings, name: rig)
    monkeypatch.setattr(gate, "runs_jobs", lambda: bool(rig.jobs))
    return rig


def test_an_idle_node_is_shut_down_and_counts_as_asleep(rig):
    rig.jobs = [QueuedJob(7, "RUNNING", "ann", nodes="a[2-11]"), QueuedJob(8, "PENDING", "ann")]
    assert programs.suspend(SETTINGS, ["a1"]) == {}
    assert (rig.orders, rig.sleep) == ([PowerRequest.OFF], PowerState(PowerPhase.ASLEEP))


@pytest.mark.parametrize("state", ["IDLE+DRAIN", "DOWN", "IDLE+FAIL", "IDLE+MAINTENANCE"])
def test_a_node_that_is_out_of_service_is_left_on(rig, state):
    rig.state = f"{state}+POWERING_DOWN"
    assert programs.suspend(SETTINGS, ["a1"]) == {}
    assert (rig.orders, rig.sleep) == ([], PowerState(PowerPhase.LEFT_ON))


@pytest.mark.parametrize("program", [programs.suspend, programs.resume])
@pytest.mark.parametrize(
    ("state", "job"),
    [("IDLE", ""), ("", ""), ("MIXED+POWERING_UP", "RUNNING"), ("IDLE+POWERING_DOWN", "SUSPENDED")],
    ids=["called by hand", "Slurm is silent", "a job runs", "a job is suspended"],
)
def test_nothing_is_switched_off_unless_slurm_shows_it_unused(rig, program, state, job):
    rig.state, rig.jobs = state, [QueuedJob(7, job, "ann", nodes="a[1-2]")] if job else []
    program(SETTINGS, ["a1"])
    assert rig.orders == []


def test_the_power_is_cut_when_the_shutdown_hangs(rig):
    rig.obeys = {PowerRequest.FORCE_OFF}
    assert programs.suspend(SETTINGS, ["a1"]) == {}
    assert rig.orders == [PowerRequest.OFF, PowerRequest.FORCE_OFF]
    assert 225 <= rig.now < 300


BOTH_PROGRAMS = pytest.mark.parametrize(
    ("program", "state", "then"),
    [(programs.suspend, "IDLE+POWERING_DOWN", []), (programs.resume, "IDLE+POWERING_UP", [PowerRequest.ON])],
)


@BOTH_PROGRAMS
@pytest.mark.parametrize("delay_s", [10, 58])
def test_a_bmc_gets_a_minute_to_cut_the_power(rig, program, state, then, delay_s):
    rig.state, rig.obeys = state, {PowerRequest.ON}
    rig.on_pause = lambda: setattr(rig, "on", rig.now < 226 + delay_s)
    assert program(SETTINGS, ["a1"]) == {}
    assert rig.orders == [PowerRequest.OFF, PowerRequest.FORCE_OFF, *then]
    assert rig.now < SETTINGS.suspend_seconds


@BOTH_PROGRAMS
def test_the_power_is_cut_when_the_bmc_rejects_a_shutdown(rig, program, state, then):
    rig.state, rig.rejects = state, {PowerRequest.OFF}
    assert program(SETTINGS, ["a1"]) == {}
    assert rig.orders == [PowerRequest.FORCE_OFF, *then]


def test_a_shutdown_whose_answers_were_all_lost_gets_its_time(rig):
    rig.obeys, rig.lost_answers = set(), 3
    rig.on_pause = lambda: setattr(rig, "on", rig.now < 100)
    assert programs.suspend(SETTINGS, ["a1"]) == {}
    assert PowerRequest.FORCE_OFF not in rig.orders


def test_a_bmc_that_rejects_both_orders_is_quoted(rig):
    rig.rejects = set(PowerRequest)
    assert programs.suspend(SETTINGS, ["a1"]) == {"a1": "force-off is not supported"}


@pytest.mark.parametrize("state", ["IDLE+DRAIN+POWERING_DOWN", "ALLOCATED+POWERING_UP"])
def test_it_is_not_cut_if_a_drain_or_a_job_has_come_meanwhile(rig, state):
    rig.obeys, rig.on_pause = set(), lambda: setattr(rig, "state", state)
    programs.suspend(SETTINGS, ["a1"])
    assert rig.orders == [PowerRequest.OFF]


def test_a_node_that_stays_on_is_not_shown_as_asleep(rig):
    rig.obeys = set()
    assert programs.suspend(SETTINGS, ["a1"]) == {"a1": "its BMC accepted the request, but it is still on"}
    assert rig.sleep.phase is PowerPhase.LEFT_ON
    assert rig.sleep.finding.status is Status.WARN


def test_an_order_whose_answer_was_lost_is_not_given_twice(rig):
    rig.state, rig.on, rig.lost_answers = "ALLOCATED+POWERING_UP", False, 1
    assert programs.resume(SETTINGS, ["a1"]) == {}
    assert rig.orders == [PowerRequest.ON]


@pytest.mark.parametrize(("flag", "orders"), [("", [PowerRequest.OFF, PowerRequest.ON]), ("+DRAIN", [])])
def test_a_node_that_was_left_on_restarts_for_its_job_unless_it_is_drained(rig, flag, orders):
    rig.state, rig.jobs = f"ALLOCATED+POWERING_UP{flag}", [QueuedJob(7, "CONFIGURING", "ann", nodes="a1")]
    programs.resume(SETTINGS, ["a1"])
    assert rig.orders == orders


def test_a_node_whose_bmc_failed_to_wake_it_sleeps_on_once_it_is_resumed(rig):
    programs.suspend(SETTINGS, ["a1"])
    rig.state, rig.obeys, rig.lost_answers = "ALLOCATED+POWERING_UP", set(), 3
    assert programs.resume(SETTINGS, ["a1"]) == {"a1": "no answer"}
    rig.state = "DOWN+DRAIN+POWERED_DOWN"
    assert rig.sleep == PowerState(PowerPhase.WAKE_FAILED, "not switched on: no answer")
    rig.state = "IDLE+POWERED_DOWN"
    assert rig.sleep == PowerState(PowerPhase.ASLEEP)


def test_a_sleeping_node_still_counts_as_asleep_after_a_call_by_hand(rig):
    programs.suspend(SETTINGS, ["a1"])
    rig.state = "IDLE+POWERED_DOWN"
    programs.suspend(SETTINGS, ["a1"])
    assert (rig.orders, rig.sleep) == ([PowerRequest.OFF], PowerState(PowerPhase.ASLEEP))


@pytest.mark.parametrize("reason", ["", "Node unexpectedly rebooted"])
def test_a_failure_to_wake_outlasts_slurms_reason(rig, reason):
    down = Node("a1", "DOWN", reason=reason)
    assert not read_power_states([down])
    programs.note_failure(SETTINGS, ["a1"])
    rig.state = "DOWN+POWERING_DOWN"
    programs.suspend(SETTINGS, ["a1"])
    assert read_power_states([down]) == {"a1": PowerState(PowerPhase.WAKE_FAILED)}
    assert not read_power_states([Node("a1", "DOWN", reason="new fan")])
    rig.state = "IDLE+POWERING_DOWN"
    programs.suspend(SETTINGS, ["a1"])
    assert not read_power_states([down])


def checks(*statuses):
    return [CheckResults(other_findings=(Finding("ports", status, "so it is"),)) for status in statuses]


@pytest.mark.parametrize("state", ["ALLOCATED+POWERING_UP", "MIXED+DRAIN+POWERING_UP", "IDLE+POWERED_DOWN", ""])
def test_the_gate_opens_only_for_a_pass(rig, state):
    rig.state, results = state, checks(Status.FAIL, Status.UNKNOWN, Status.WARN, Status.OK)
    gate.wait_until_healthy("a1", lambda: results.pop(0))
    assert len(results) == 1


@pytest.mark.parametrize("state", ["IDLE+DRAIN+POWERING_UP", "DOWN+POWERED_DOWN"])
def test_or_when_the_node_can_get_no_job(rig, state):
    rig.state, rig.on_pause = "ALLOCATED+POWERING_UP", lambda: setattr(rig, "state", state)
    results = checks(Status.FAIL)
    gate.wait_until_healthy("a1", results.pop)
    assert not results


@pytest.mark.parametrize(("state", "jobs"), [("IDLE", []), ("", ["one"])])
def test_the_gate_delays_no_other_start_of_slurmd(rig, state, jobs):
    rig.state, rig.jobs = state, jobs
    gate.wait_until_healthy("a1", lambda: pytest.fail("checked"))


@pytest.mark.parametrize(
    ("check", "renew", "expected"),
    [
        (True, True, {}),
        (False, True, {"power_up": ["off"], "restart_idle_time": ["idle"]}),
        (False, False, {"power_up": ["off"]}),
    ],
)
def test_a_playbook_wakes_only_its_own_nodes_that_are_in_service(monkeypatch, check, renew, expected):
    states = {
        "off": "IDLE+POWERED_DOWN",
        "going": "IDLE+POWERING_DOWN",
        "coming": "IDLE+POWERING_UP",
        "drained-off": "IDLE+DRAIN+POWERED_DOWN",
        "idle": "IDLE",
        "drained": "IDLE+DRAIN",
        "down": "DOWN",
        "busy": "MIXED",
        "other": "IDLE+POWERED_DOWN",
    }
    programs.PowerNote(switched_off=True).save("drained-off")
    orders = {}
    monkeypatch.setattr(running_config, "run_slurm", lambda *words: "")
    monkeypatch.setattr(waking, "is_active", lambda unit: True)
    monkeypatch.setattr(waking, "read_nodes", lambda: {name: node_in(state, name) for name, state in states.items()})
    for order in ("power_up", "restart_idle_time"):
        monkeypatch.setattr(waking, order, lambda names, order=order: orders.update({order: names}))
    answer = waking.wake({"nodes": list(states)[:-1], "saving": True, "check": check, "renew": renew})
    assert answer == {"asleep": ["off", "going", "coming", "drained-off"], "waking": ["off", "going", "coming"]}
    assert orders == expected
    waking.wake({"nodes": ["idle", "drained"], "saving": True, "check": check, "renew": renew})
    assert orders.get("restart_idle_time") == (None if check else ["idle"])


@pytest.mark.parametrize(("shown", "seconds"), [("1800 sec", 1800), ("INFINITE", 0)])
def test_the_idle_time_is_slurms(monkeypatch, shown, seconds):
    text = f"SuspendTimeout          = 30 sec\nSuspendTime             = {shown}\n"
    monkeypatch.setattr(running_config, "run_slurm", lambda *words: text)
    assert waking.idle_time_s({}) == seconds


def test_a_node_that_slurm_does_not_ping_is_not_taken_for_silent():
    assert node_in("IDLE+POWERED_DOWN+NOT_RESPONDING").is_usable
    assert not node_in("IDLE+NOT_RESPONDING").is_usable
