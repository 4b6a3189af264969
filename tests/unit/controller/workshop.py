"""A cluster whose nodes can be reset, rebooted, power-cycled and tested. Slurm behaves as release 22.05 does."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from gpufleet.bench.acceptance import launch
from gpufleet.common.convert import from_json, to_json
from gpufleet.controller.repairer import Repairer
from gpufleet.errors import UserError
from gpufleet.findings import Action, Finding, Status
from gpufleet.power import cycle
from gpufleet.protocol.reports import AgentTask, NodeReport, Order, OrderResult
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.command import SlurmError

WRONG_SUMS = Finding("load-test", Status.FAIL, "GPU 2 gives wrong results", Action.RESET_GPU)
CURED_BY = {
    "xid119": {"reset", "reboot", "cycle"},
    "xid79": {"reboot", "cycle"},
    "stuck": {"cycle"},
}
SHOWN_AS = {"stuck": "xid79", "dead": "xid79"}


class KilledError(BaseException):
    """The service dies here."""


@dataclass
class Machine:
    fault: str = ""
    is_logged: bool = False  # the kernel log still has an Xid 119
    boot: int = 1
    cleared_at: float = 0
    result: OrderResult | None = None
    is_silent: bool = False
    is_off: bool = False
    can_reset: bool = True
    can_boot: bool = True
    has_suspended_job: bool = False
    test: str = ""  # how far its load test is
    run: str = ""
    verdict: str = "passed"  # or failed, incomplete, dies, never-starts


class Workshop:
    def __init__(self, cluster, monkeypatch, bmc):
        self.cluster, self.nodes = cluster, cluster.nodes
        self.machines = {name: Machine() for name in cluster.nodes}
        self.done = []  # what was done to the machines
        self.refuses_reboots = self.delays_reboots = False
        self.dies_in_cycle = ""  # or: before the cut, after the cut
        self.runs, self.repairers = 0, {}
        for name in ("reboot", "cancel_reboot", "jobs_on", "power_up"):
            monkeypatch.setattr(slurm, name, getattr(self, name))
        for name in ("start_test", "is_running", "stop_test"):
            monkeypatch.setattr(launch, name, getattr(self, name))
        monkeypatch.setattr(cycle, "has_bmc", lambda name: bmc)
        monkeypatch.setattr(cycle, "power_cycle", self.power_cycle)
        monkeypatch.setattr(cycle, "finish_power_cycle", self.finish_power_cycle)
        monkeypatch.setattr(Repairer, "_in_background", staticmethod(lambda work: work()))

    def flag(self, name, add="", remove="", **fields):
        self.cluster.set(name, flags=(self.nodes[name].flags | set(add.split())) - set(remove.split()), **fields)

    def reboot(self, name):
        if self.refuses_reboots:
            raise SlurmError("scontrol gave no answer")
        if not self.nodes[name].is_rebooting and not self.nodes[name].is_powered_down:
            self.flag(name, "REBOOT_REQUESTED")

    def cancel_reboot(self, name):
        self.flag(name, remove="REBOOT_REQUESTED")

    def jobs_on(self, names):
        return ["1" for name in names if self.machines[name].has_suspended_job or self.nodes[name].state == "MIXED"]

    def power_up(self, names):
        for name in names:
            self.done.append(f"wake {name}")
            self.flag(name, remove="POWERED_DOWN")

    def power_cycle(self, name, may_switch):
        assert may_switch(self.nodes[name])
        dies, self.dies_in_cycle = self.dies_in_cycle, ""
        if dies != "before the cut":
            self.disturb("cycle", name)
            self.machines[name].is_off = True
        if dies:
            raise KilledError
        self.finish_power_cycle(name, may_switch)

    def finish_power_cycle(self, name, may_switch):
        machine = self.machines[name]
        if not (machine.is_off and may_switch(self.nodes[name])):
            return False
        machine.is_off = machine.is_silent = False
        self.boot(name)
        self.flag(name, remove="NOT_RESPONDING", state="DOWN")
        return True

    def start_test(self, name):
        self.done.append(f"test {name}")
        self.runs += 1
        self.machines[name].test, self.machines[name].run = "started", f"run{self.runs}"

    def is_running(self, name):
        return bool(self.machines[name].test)

    def stop_test(self, name):
        self.machines[name].test = ""
        self.flag(name, remove="MAINTENANCE")

    def disturb(self, cure, name):
        self.done.append(f"{cure} {name}")
        machine = self.machines[name]
        if cure in CURED_BY.get(machine.fault, ()):
            machine.fault = ""

    def boot(self, name):
        machine = self.machines[name]
        machine.boot, machine.is_logged = machine.boot + 1, False
        self.cluster.set(name, booted_at=int(self.cluster.now))

    def slurm_acts(self, name):
        node, machine = self.nodes[name], self.machines[name]
        if "REBOOT_ISSUED" in node.flags and machine.can_boot:
            machine.is_silent = False
            self.boot(name)
            self.flag(name, remove="REBOOT_ISSUED", state="IDLE")
        elif "REBOOT_REQUESTED" in node.flags and node.state != "MIXED" and not self.delays_reboots:
            self.disturb("reboot", name)
            machine.is_silent = True
            self.flag(name, "REBOOT_ISSUED", "REBOOT_REQUESTED", state="DOWN", reason=f"{node.reason} : reboot issued")

    def agent_reports(self, name):
        machine, now = self.machines[name], self.cluster.now
        machine.is_logged |= machine.fault == "xid119"
        shown = SHOWN_AS.get(machine.fault, machine.fault) or ("xid119" if machine.is_logged else "")
        findings = (self.cluster.findings[shown],) if shown else ()
        position = f"boot{machine.boot}:7"
        report = NodeReport(name, findings, now, now, position, machine.cleared_at, order_result=machine.result)
        answer = self.cluster.ask("report", **to_json(report))
        if answer["clearance"]:
            machine.cleared_at, machine.is_logged = answer["clearance"]["at"], False
        order = answer["order"] and from_json(Order, answer["order"])
        if not order or (machine.result and machine.result.order_at == order.at):
            return
        if order.task is AgentTask.COLLECT_EVIDENCE:
            self.done.append(f"evidence {name}")
            machine.result = OrderResult(order.at, True, f"/var/tmp/evidence-{len(self.done)}.tar.gz")
        else:
            if machine.can_reset:
                self.disturb("reset", name)
                machine.is_logged = False
            machine.result = OrderResult(order.at, machine.can_reset, "done" if machine.can_reset else "in use")

    def test_goes_on(self, name):
        machine = self.machines[name]
        if machine.test == "started" and machine.verdict != "never-starts":
            machine.test = "running"
            self.borrow(name, machine.run)
        elif machine.test == "running":
            machine.test = ""
            if machine.verdict != "dies":
                self.finish(name, machine.run, machine.verdict)

    def borrow(self, name, run="admins", named=False):
        self.flag(name, "MAINTENANCE")
        seconds = 30 if named or self.machines[name].verdict == "dies" else 3600  # a live test renews its loan
        self.cluster.ask("borrow", node=name, borrower=run, seconds=seconds, accept=True, named=named)

    def finish(self, name, run, outcome, named=False, keep_drained=False, finding=WRONG_SUMS):
        fields = {"node": name, "borrower": run, "outcome": outcome, "named": named, "keep_drained": keep_drained}
        found = {"passed": None, "failed": finding}.get(outcome, replace(WRONG_SUMS, summary="PyTorch is missing"))
        self.cluster.ask("test-result", **fields, finding=to_json(found), report="/var/report.html")
        self.cluster.ask("give-back", node=name, borrower=run)
        self.flag(name, remove="MAINTENANCE")

    def tick(self, seconds=10):
        self.cluster.now += seconds
        for name, machine in self.machines.items():
            self.slurm_acts(name)
            if not (machine.is_silent or machine.is_off):
                self.agent_reports(name)
            with suppress(UserError):  # the test has lost its node
                self.test_goes_on(name)
        self.round()

    def round(self):
        controller = self.cluster.controller
        controller.run_round()
        self.repairers.setdefault(controller, Repairer(controller)).run_round()
        assert not controller.repair_problem

    def run(self, ticks=30, seconds=10):
        for _ in range(ticks):
            self.tick(seconds)

    def run_until(self, condition, seconds=10):
        for _ in range(80):
            if condition():
                return
            self.tick(seconds)
        raise AssertionError(f"it did not happen: {self.cluster.events}")

    def of(self, name="n1"):
        return self.cluster.status(name)["nodes"][name]

    def record(self, name="n1"):
        return self.cluster.controller.state.record_of(name)

    def settle(self, fault="", seconds=10):
        """Until n1 is back in service, or held with its evidence."""
        machine = self.machines["n1"]
        machine.fault = fault or machine.fault
        self.run_until(lambda: self.record().drain, seconds)
        self.run_until(lambda: not self.record().drain or self.record().hold, seconds)
        self.run(3)
        return " ".join(entry.split()[0] for entry in self.done if entry.endswith(" n1"))
