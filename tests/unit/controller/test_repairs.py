"""From a fault to the node's return or its hold, through the real loop, ladder and store."""

from dataclasses import replace

import pytest

from gpufleet.bench.acceptance.results import NO_PARTNER
from gpufleet.controller.nodes.repair_records import RepairStep
from gpufleet.controller.repairer import Repairer
from gpufleet.controller.status_text import node_text
from gpufleet.errors import UserError
from gpufleet.findings import Action, unknown
from gpufleet.power import cycle
from gpufleet.protocol.settings import ServiceSettings

from .workshop import WRONG_SUMS, KilledError


def begin(shop, step, fault="xid79"):
    shop.machines["n1"].fault = fault
    shop.run_until(lambda: shop.record().repair.step is step)


@pytest.mark.parametrize(
    ("fault", "bmc", "steps", "hold"),
    [
        ("xid119", True, "reset test", None),
        ("xid79", True, "evidence reboot test", None),
        ("stuck", False, "evidence reboot evidence", "no repair has helped (reboot)"),
        ("dead", True, "evidence reboot cycle evidence", "no repair has helped (reboot, power-cycle)"),
        ("remap", True, "evidence", "the fault needs a repair"),
    ],
)
def test_the_ladder_begins_at_the_step_that_the_finding_asks_for_and_escalates(workshop_of, fault, bmc, steps, hold):
    shop = workshop_of(bmc=bmc)
    assert shop.settle(fault) == steps
    assert (shop.of()["hold"], shop.nodes["n1"].is_drained) == (hold, bool(hold))
    if hold:
        assert shop.nodes["n1"].reason.endswith("next: repair, then gpufleet release n1")
        assert shop.of()["next"] == "repair, then gpufleet release n1"
        assert f"{shop.machines['n1'].result.detail} on n1" in node_text(shop.cluster.status("n1"))
        assert shop.cluster.metrics[f'gpufleet_node_needs_person{{slurm_node="n1",why="{hold}"}}'] == 1


def test_a_fault_that_only_a_power_cycle_cures_is_escalated_to_one(workshop_of):
    shop = workshop_of(bmc=True)
    assert (shop.settle("stuck"), shop.cluster.drained) == ("evidence reboot cycle test", set())


@pytest.mark.parametrize(
    ("change", "is_allowed"),
    [({"remove": "DRAIN", "state": "DOWN"}, True), ({"reason": "mine"}, False), ({"add": "MAINTENANCE"}, False)],
)
def test_the_power_is_cut_only_if_the_node_is_still_ours_when_its_bmc_has_answered(
    workshop_of, monkeypatch, change, is_allowed
):
    def slow_bmc(name, may_switch):
        shop.flag(name, **change)
        answers.append(may_switch(shop.nodes[name]))

    shop, answers = workshop_of(bmc=True), []
    monkeypatch.setattr(cycle, "power_cycle", slow_bmc)
    begin(shop, RepairStep.POWER_CYCLE, "stuck")
    assert answers == [is_allowed]


def kill_in_cycle(shop, when):
    shop.machines["n1"].fault, shop.dies_in_cycle = "stuck", when
    with pytest.raises(KilledError):
        shop.run()


@pytest.mark.parametrize("stopped_s", [1, 7200])
def test_a_service_that_is_killed_while_the_power_is_off_switches_the_node_on(workshop_of, stopped_s):
    shop = workshop_of(bmc=True)
    kill_in_cycle(shop, "after the cut")
    shop.cluster.now += stopped_s
    shop.cluster.restart()
    shop.tick()
    assert not shop.machines["n1"].is_off
    assert (shop.settle(), shop.cluster.drained) == ("evidence reboot cycle test", set())


def test_a_power_cycle_that_never_began_is_repeated(workshop_of):
    shop = workshop_of(bmc=True)
    kill_in_cycle(shop, "before the cut")
    shop.cluster.restart()
    assert (shop.settle(seconds=200), shop.cluster.drained) == ("evidence reboot cycle test", set())


def test_a_node_that_does_not_boot_after_its_power_cycle_gets_no_second_one(workshop_of, monkeypatch):
    shop, cycles = workshop_of(bmc=True), []
    monkeypatch.setattr(cycle, "power_cycle", lambda name, may_switch: cycles.append(name))
    shop.settle("stuck", seconds=200)
    assert (cycles, shop.of()["phase"]) == (["n1"], "held")


def test_a_node_that_an_admin_takes_while_its_power_is_off_stays_off(workshop_of):
    shop = workshop_of(bmc=True)
    kill_in_cycle(shop, "after the cut")
    shop.flag("n1", reason="opening it")
    shop.cluster.restart()
    shop.run(3)
    assert shop.machines["n1"].is_off


@pytest.mark.parametrize(("fault", "steps"), [("xid119", "reset test"), ("xid79", "evidence reboot test")])
def test_a_node_that_a_restart_has_set_down_with_our_reason_is_repaired(shop, fault, steps):
    shop.machines["n1"].fault = fault
    shop.flag("n1", "COMPLETING")
    shop.run(3)
    shop.flag("n1", remove="COMPLETING", state="DOWN")
    assert (shop.settle(), shop.nodes["n1"].is_usable) == (steps, True)


@pytest.mark.parametrize(("verdict", "phase"), [("passed", "in-service"), ("failed", "held")])
def test_a_released_node_is_tested_first(shop, verdict, phase):
    shop.settle("remap")
    shop.machines["n1"].fault, shop.machines["n1"].verdict = "", verdict
    shop.cluster.release("n1")
    assert not [name for name in shop.cluster.metrics if "needs_person" in name]
    assert shop.settle().startswith("evidence test")
    assert (shop.of()["phase"], "resume n1" in shop.cluster.events) == (phase, verdict == "passed")


def test_a_repair_of_another_fault_ends_no_alert_for_a_slow_link(shop):
    shop.settle("xid119")
    assert not shop.record().benchmark_skipped_at


def test_with_the_defaults_nothing_is_done(workshop_of):
    shop = workshop_of(bmc=True, drain=ServiceSettings.drain, repair=ServiceSettings.repair)
    shop.machines["n1"].fault = "xid79"
    shop.run(5)
    assert (shop.done, shop.cluster.changes, shop.cluster.events) == ([], [], ["would-drain n1"])
    assert shop.cluster.metrics["gpufleet_repair_enabled"] == 0


def test_each_step_is_an_event(shop):
    shop.settle("xid79")
    story = "drain collect-evidence step-done reboot step-done test lend test-passed resume"
    assert [event.event for event in shop.cluster.audit_log] == story.split()


def test_a_reset_that_fails_leads_to_a_reboot(shop):
    shop.machines["n1"].can_reset = False
    assert shop.settle("xid119") == "evidence reboot test"


def test_a_fault_of_the_configuration_is_not_rebooted_but_the_node_is_tested_when_it_has_gone(shop):
    shop.machines["n1"].fault = "disk"
    shop.run(10, seconds=200)
    assert (shop.done, shop.of()["phase"]) == ([], "drained")
    shop.machines["n1"].fault = ""
    assert shop.settle() == "test"


BUSY = {
    "job": lambda shop: shop.flag("n1", state="MIXED"),
    "completing": lambda shop: shop.flag("n1", "COMPLETING", state="DOWN"),
    "suspended job": lambda shop: setattr(shop.machines["n1"], "has_suspended_job", True),
    "maintenance": lambda shop: shop.flag("n1", "MAINTENANCE"),
    "waking": lambda shop: shop.flag("n1", "POWERING_UP"),
    "admin's reason": lambda shop: shop.flag("n1", reason="mine"),
}


@pytest.mark.parametrize("busy", BUSY)
def test_nothing_is_done_to_a_node_that_is_not_ours_and_empty(shop, busy):
    shop.cluster.check("n1", "xid119")
    BUSY[busy](shop)
    shop.machines["n1"].fault = "xid119"
    shop.run(5)
    assert (shop.done, shop.record().cures_at) == ([], [])


def test_an_order_is_withdrawn_when_an_admin_takes_the_node(shop):
    begin(shop, RepairStep.RESET_GPU, "xid119")
    shop.flag("n1", reason="mine")
    shop.cluster.wait()
    shop.run(3)
    assert (shop.done, shop.nodes["n1"].reason) == ([], "mine")


def test_a_fault_that_returns_after_every_reboot_is_capped_across_restarts_and_returns(workshop_of):
    shop = workshop_of(repair_attempts=2, hold_after_drains=99)
    for _ in range(3):
        shop.settle("xid79")
        shop.cluster.restart()
    assert shop.done.count("reboot n1") == 2
    assert shop.of()["hold"] == "2 repair attempts in 30 days"


def test_few_nodes_are_rebooted_at_once(workshop_of):
    shop = workshop_of(4, repairs_at_once=2)
    shop.delays_reboots = True
    for name in ("n1", "n2", "n3"):
        shop.machines[name].fault = "xid79"
    shop.run(6)
    assert sum(node.is_rebooting for node in shop.nodes.values()) == 2
    assert shop.cluster.metrics['gpufleet_node_repair_step{slurm_node="n1",step="reboot"}'] == 1
    shop.delays_reboots = False
    shop.run_until(lambda: not shop.cluster.drained)


def test_a_reboot_request_that_fails_is_repeated_after_its_deadline_and_then_escalated(workshop_of):
    shop = workshop_of(bmc=True)
    shop.refuses_reboots = True
    assert shop.settle("xid79", seconds=200) == "evidence cycle test"
    failures = [event.detail for event in shop.cluster.audit_log if event.event == "step-failed"]
    assert failures == ["reboot: it did not start in 1200 s: scontrol gave no answer"] * 2


@pytest.mark.parametrize("change", [{"reason": "mine"}, {"remove": "DRAIN", "reason": ""}, {"add": "MAINTENANCE"}])
def test_a_waiting_reboot_is_dropped_when_an_admin_steps_in_even_while_the_service_is_stopped(shop, change):
    shop.delays_reboots = True
    begin(shop, RepairStep.REBOOT)
    shop.machines["n1"].fault = ""
    shop.flag("n1", **change)
    shop.cluster.restart()
    shop.tick()
    shop.delays_reboots = False
    shop.run(3)
    assert shop.done == ["evidence n1"]


def test_an_admins_own_reboot_is_not_cancelled_and_the_node_is_tested_after_it(shop):
    shop.machines["n1"].fault, shop.delays_reboots = "disk", True
    shop.run(4)
    shop.reboot("n1")
    shop.machines["n1"].fault = ""
    shop.run(5)
    shop.delays_reboots = False
    assert shop.settle() == "reboot test"


def test_a_node_that_slurm_resumes_after_an_admins_reboot_is_drained_again_for_its_test(shop):
    shop.cluster.check("n1", "disk", times=3)
    shop.flag("n1", "REBOOT_ISSUED", state="DOWN")
    shop.cluster.wait(60)
    shop.flag("n1", remove="REBOOT_ISSUED DRAIN", state="IDLE", reason="", booted_at=int(shop.cluster.now))
    shop.cluster.wait()
    assert shop.cluster.drained == {"n1"}
    assert shop.settle() == "test"


def test_an_admins_reboot_with_nextstate_down_holds_the_node(shop):
    shop.cluster.check("n1", "disk", times=3)
    shop.flag("n1", remove="DRAIN", state="DOWN", reason=f"{shop.nodes['n1'].reason} : reboot complete")
    shop.run(8)
    assert "nextstate=DOWN" in shop.of()["hold"]


def test_a_restarted_service_replays_no_old_fault_and_causes_no_second_reboot(workshop_of):
    shop = workshop_of(passes_to_resume=1)
    shop.machines["n1"].fault = "xid79"
    for _ in range(12):
        shop.tick()
        shop.cluster.restart()
        shop.cluster.wait()
    assert (shop.done, shop.cluster.drained) == (["evidence n1", "reboot n1", "test n1"], set())


def test_a_new_fault_just_after_the_boot_is_acted_on(shop):
    begin(shop, RepairStep.REBOOT)
    shop.tick()
    assert shop.settle("xid119") == "evidence reboot reset test"


def test_links_that_are_down_briefly_after_the_boot_are_no_new_fault(shop):
    shop.machines["n1"].fault, shop.machines["n1"].can_reset = "nvlink", False
    shop.run_until(lambda: shop.machines["n1"].boot == 2)
    shop.tick()
    shop.machines["n1"].fault = ""
    assert shop.settle() == "evidence reboot test"


def test_the_agents_word_is_enough_if_slurm_never_sees_the_boot(shop):
    shop.machines["n1"].can_boot = False
    begin(shop, RepairStep.REBOOT)
    shop.tick()
    shop.machines["n1"].boot, shop.machines["n1"].is_silent = 2, False
    assert shop.settle() == "evidence reboot test"
    assert shop.nodes["n1"].is_usable


@pytest.mark.parametrize(("bmc", "steps"), [(True, "evidence reboot cycle test"), (False, "evidence reboot")])
def test_a_node_that_does_not_come_back_keeps_its_drain_and_is_cycled_or_held(workshop_of, bmc, steps):
    shop = workshop_of(bmc=bmc)
    shop.machines["n1"].can_boot = False
    begin(shop, RepairStep.REBOOT)
    shop.tick()
    shop.flag("n1", "NOT_RESPONDING", "REBOOT_ISSUED DRAIN", reason=f"{shop.nodes['n1'].reason} : reboot timed out")
    shop.tick()
    assert shop.cluster.drained == {"n1"}
    assert shop.settle(seconds=200) == steps
    assert shop.of()["phase"] == ("in-service" if bmc else "held")


def test_a_silent_node_is_cycled_only_if_slurm_has_lost_it_too(workshop_of):
    shop = workshop_of(bmc=True)
    shop.cluster.check("n1", "xid79")
    shop.machines["n1"].is_silent = True
    shop.run(5, seconds=400)
    assert shop.done == []
    shop.flag("n1", "NOT_RESPONDING")
    assert shop.settle() == "cycle test"


def test_a_failing_bmc_holds_the_node(workshop_of, monkeypatch):
    def fail(name, may_switch):
        raise UserError("its BMC does not answer")

    shop = workshop_of(bmc=True)
    monkeypatch.setattr(cycle, "power_cycle", fail)
    shop.settle("stuck")
    assert shop.of()["phase"] == "held"
    assert "power-cycle: its BMC does not answer" in node_text(shop.cluster.status("n1"))


def test_a_node_whose_checks_stay_unknown_after_the_reboot_is_held(shop):
    begin(shop, RepairStep.REBOOT)
    shop.tick()
    shop.settle("hang", seconds=200)
    assert shop.of()["hold"] == "it is not healthy after the reboot"


def test_a_fault_of_the_configuration_that_is_fixed_long_after_the_reboot_causes_no_hold(shop):
    begin(shop, RepairStep.REBOOT)
    shop.tick()
    shop.machines["n1"].fault = "disk"
    shop.run(10, seconds=200)
    shop.machines["n1"].fault = ""
    assert (shop.settle(), shop.cluster.drained) == ("evidence reboot test", set())


def test_a_node_that_slurm_shows_as_off_is_woken_before_its_reboot(shop):
    shop.flag("n1", "POWERED_DOWN")
    assert shop.settle("xid79") == "evidence wake reboot test"


@pytest.mark.parametrize("repair", [True, False])
@pytest.mark.parametrize("reason", ["Kill task failed", "Kill task failed (JobId=7 StepId=batch)"])
def test_the_drain_stays_ours_after_kill_task_failed_and_the_node_needs_a_reboot(workshop_of, repair, reason):
    shop = workshop_of(repair=repair)
    shop.machines["n1"].fault = "disk"
    shop.run(3)
    shop.flag("n1", reason=reason)
    shop.machines["n1"].fault = ""
    shop.tick()
    assert shop.nodes["n1"].reason == "gpufleet: A job has left a process that cannot be killed; next: reboot"
    if not repair:
        shop.run(5)
        assert shop.cluster.drained == {"n1"}
        shop.reboot("n1")
    assert "reboot" in shop.settle()
    assert shop.cluster.drained == set()


TOO_FEW_GPUS = "gres/gpu count reported lower than configured (7 < 8)"


def test_a_node_that_boots_without_its_gpu_is_cycled_although_slurm_overwrites_our_reason(workshop_of):
    shop = workshop_of(bmc=True)
    begin(shop, RepairStep.REBOOT, "stuck")
    shop.tick()
    shop.flag("n1", "INVALID_REG", reason=TOO_FEW_GPUS)
    shop.run_until(lambda: "cycle n1" in shop.done)
    shop.flag("n1", remove="INVALID_REG")
    assert (shop.settle(), shop.cluster.drained) == ("evidence reboot cycle test", set())


@pytest.mark.parametrize(
    ("repair", "flag", "reason"),
    [(True, "INVALID_REG", "mine"), (True, "", "gres/gpu is broken"), (False, "INVALID_REG", TOO_FEW_GPUS)],
)
def test_any_other_new_reason_ends_our_drain(workshop_of, repair, flag, reason):
    shop = workshop_of(repair=repair)
    shop.cluster.check("n1", "xid79")
    shop.flag("n1", flag, reason=reason)
    shop.run(3)
    assert (shop.of()["phase"], shop.nodes["n1"].reason) == ("external", reason)


@pytest.mark.parametrize("step", [RepairStep.COLLECT_EVIDENCE, RepairStep.TEST])
def test_a_node_whose_agent_stops_in_any_step_is_held(shop, step):
    shop.machines["n1"].verdict = "dies"
    begin(shop, step)
    shop.machines["n1"].is_silent = True
    shop.settle(seconds=400)
    assert shop.of()["hold"] == f"it is not healthy after the {step.value}"


def end_test_with(shop, outcome, finding):
    shop.run_until(lambda: shop.machines["n1"].test == "running")
    run = shop.machines["n1"].run
    fields = {"node": "n1", "borrower": run, "named": False, "keep_drained": False, "report": ""}
    shop.cluster.ask("test-result", **fields, outcome=outcome, finding=finding.to_json())
    shop.cluster.ask("give-back", node="n1", borrower=run)
    shop.stop_test("n1")


@pytest.mark.parametrize(
    ("earlier", "event"),
    [("NCCL with partners: a run gave wrong values", "test-incomplete"), ("PyTorch did not run", "test-passed")],
)
def test_a_pass_without_a_partner_is_logged_and_does_not_end_a_doubt_about_the_network(shop, earlier, event):
    shop.machines["n1"].fault = "xid119"
    end_test_with(shop, "incomplete", unknown("acceptance", earlier))
    end_test_with(shop, "passed", NO_PARTNER)
    last = [each for each in shop.cluster.audit_log if each.event.startswith("test-")][-1]
    assert (last.event, shop.nodes["n1"].is_drained) == (event, event != "test-passed")
    assert "was idle" in last.detail


def lose(shop, *names, reason="Not responding", flags=""):
    shop.tick()
    for name in names:
        shop.machines[name].is_silent = True
        shop.flag(name, f"NOT_RESPONDING {flags}", state="DOWN", reason=reason)
    shop.run(2, seconds=200)


def find(shop, name="n1"):
    shop.machines[name].is_silent = False
    shop.flag(name, remove="NOT_RESPONDING")


def test_a_node_that_slurm_has_lost_is_tested_when_it_is_back_and_held_if_that_happens_often(workshop_of):
    shop = workshop_of(bmc=True)
    for phase in ("in-service", "in-service", "held"):
        lose(shop, "n1")
        assert shop.cluster.drained == {"n1"}
        find(shop)
        shop.settle()
        assert shop.of()["phase"] == phase
    assert (shop.done, shop.of()["hold"]) == (["test n1", "test n1", "evidence n1"], "drained 3 times in 30 days")


@pytest.mark.parametrize(("flag", "is_silent"), [("", True), ("POWERED_DOWN", True), ("", False)])
def test_a_lost_node_that_stays_away_is_held_and_never_switched_on(workshop_of, flag, is_silent):
    shop = workshop_of(bmc=True)
    lose(shop, "n1")
    shop.flag("n1", flag)
    shop.machines["n1"].is_silent = is_silent
    shop.settle(seconds=200)
    assert (set(shop.done) - {"evidence n1"}, shop.of()["hold"]) == (set(), "it has not come back")


@pytest.mark.parametrize(
    ("settings", "how"),
    [
        ({"repair": False}, {}),
        ({}, {"reason": "Not responding, I am on it"}),
        ({}, {"flags": "DRAIN"}),
        ({}, {"flags": "MAINTENANCE"}),
    ],
)
def test_a_lost_node_is_left_alone_if_repairs_are_off_or_a_person_has_it(workshop_of, settings, how):
    shop = workshop_of(**settings)
    lose(shop, "n1", **how)
    assert shop.cluster.changes == []


def test_a_node_whose_agent_still_reports_is_not_lost(shop):
    shop.flag("n1", "NOT_RESPONDING", state="DOWN", reason="Not responding")
    shop.run(3, seconds=200)
    assert shop.cluster.changes == []


def test_lost_nodes_have_a_cap_of_their_own_and_take_no_room_from_faulty_ones(workshop_of):
    shop = workshop_of(6, cap="1")
    lose(shop, "n1", "n2", "n3")
    shop.cluster.check("n4", "xid79")
    assert (shop.cluster.drained, shop.cluster.status()["cap_reached"]) == ({"n1", "n4"}, False)


def test_a_node_that_fails_only_under_load_never_returns_and_not_after_a_release(workshop_of):
    shop = workshop_of(bmc=True)
    shop.machines["n1"].verdict = "failed"
    assert shop.settle("xid119") == "reset test evidence reboot test cycle test evidence"
    assert shop.nodes["n1"].reason == "gpufleet: GPU 2 gives wrong results; next: repair, then gpufleet release n1"
    assert "load test" in shop.cluster.release("n1")
    shop.settle()
    assert shop.of()["hold"] == "5 repair attempts in 30 days"
    assert "resume n1" not in shop.cluster.events
    shop.machines["n1"].verdict = "passed"
    shop.cluster.release("n1")
    assert shop.settle().endswith("evidence test")
    assert shop.cluster.drained == set()


def test_a_failed_test_that_asks_for_a_repair_holds_the_node_at_once(shop):
    begin(shop, RepairStep.TEST, "xid119")
    shop.tick()
    shop.finish("n1", "run1", "failed", finding=replace(WRONG_SUMS, action=Action.REPAIR))
    shop.machines["n1"].test = ""
    assert shop.settle() == "reset test evidence"


@pytest.mark.parametrize(
    ("verdict", "seconds", "last"),
    [("never-starts", 200, "did not start in 1200 s"), ("dies", 10, "without a result"), ("incomplete", 10, "PyTorch")],
)
def test_a_test_that_never_starts_or_has_no_verdict_is_tried_three_times_and_a_person_is_told(
    shop, verdict, seconds, last
):
    shop.machines["n1"].verdict = verdict
    assert shop.settle("xid119", seconds) == "reset test test test evidence"
    assert last in shop.of()["hold"]
    assert [value for name, value in shop.cluster.metrics.items() if "needs_person" in name and last in name] == [1]
    assert shop.nodes["n1"].flags == {"DRAIN"}


def test_a_pass_does_not_count_if_the_node_had_a_fault_during_the_test(shop):
    begin(shop, RepairStep.TEST, "xid119")
    shop.tick()
    shop.cluster.check("n1", "xid79")
    shop.run(2)
    assert (shop.cluster.drained, shop.cluster.events.count("test-incomplete n1")) == ({"n1"}, 1)


def test_an_admins_resume_is_their_decision_and_stops_the_test(shop):
    shop.machines["n1"].verdict = "never-starts"
    begin(shop, RepairStep.TEST, "xid119")
    shop.cluster.resume("n1")
    shop.run(2)
    assert (shop.of()["phase"], shop.is_running("n1")) == ("in-service", False)


def test_while_repairs_are_off_it_says_once_what_it_would_do(workshop_of):
    shop = workshop_of(repair=False)
    shop.machines["n1"].fault = "xid79"
    shop.run(2)
    shop.cluster.restart()
    shop.run(2)
    assert (shop.done, shop.cluster.events) == ([], ["drain n1", "would-repair n1"])
    assert "reboot, then a load test" in node_text(shop.cluster.status("n1"))


def test_a_bug_in_a_repair_is_shown_and_stops_no_drain(shop, monkeypatch):
    monkeypatch.setattr(cycle, "has_bmc", lambda name: 1 / 0)
    shop.cluster.check("n1", "xid79")
    Repairer(shop.cluster.controller).run_round()
    assert "ZeroDivisionError" in shop.cluster.status()["problem"]
