"""Each step of a repair by itself, with real systemd and Slurm. An admin's drain keeps the controller from acting."""

import json

import pytest

from gpufleet.slurm.nodes import parse_nodes
from labctl import bmc
from labctl.state import Lab

from .health_service import restart_agents

pytestmark = pytest.mark.thorough

NODE = "gpu3"
BMCS = "/etc/gpufleet/repair-bmcs.json"
BUNDLE = 'import sys; sys.path.insert(0, "/usr/local/bin/gpufleet")\n'
RESET = f"""{BUNDLE}
import queue, time, zipfile
entry_point = zipfile.ZipFile(sys.path[0]).read("__main__.py").decode()
exec(entry_point.replace("sys.exit(main())", ""))  # it brings the rules
from gpufleet.agent.orders import Orders
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import HealthSettings
from gpufleet.protocol.reports import AgentTask, Order
settings, ended = HealthSettings.load(), queue.Queue()
orders = Orders(settings, KernelLog(settings), lambda: ended.put(orders.result))
orders.take(Order(time.time(), AgentTask.RESET_GPUS))
print(ended.get(timeout=60).detail)
"""
POWER_CYCLE = f"{BUNDLE}from gpufleet.power.cycle import power_cycle; power_cycle('{NODE}')"


class Patient:
    def __init__(self, node, eventually):
        self.ctl, self.host, self.eventually = node("ctl"), node(NODE), eventually

    def in_slurm(self):
        return parse_nodes(self.ctl.check_output(f"SLURM_TIME_FORMAT=%s scontrol show node {NODE}"))[NODE]

    def faults(self):
        return [finding["check"] for finding in json.loads(self.host.run("gpufleet check --json").stdout)["findings"]]

    def boots_after(self, command, *arguments):
        before = int(self.ctl.check_output("date +%s"))
        self.ctl.check_output(command, *arguments)
        self.eventually(lambda: (seen := self.in_slurm()).booted_at > before and not seen.is_rebooting, 90)
        self.eventually(lambda: self.ctl.run(f"timeout 2 bash -c ': </dev/tcp/{NODE}/22'").succeeded)


@pytest.fixture
def patient(lab, node, eventually):
    patient = Patient(node, eventually)
    patient.ctl.check_output("scontrol update NodeName=%s State=DRAIN Reason=%s", NODE, "a test of repair steps")
    yield patient
    lab.clear(NODE)
    restart_agents(node, [NODE])
    patient.ctl.check_output("scontrol update NodeName=%s State=RESUME", NODE)
    eventually(lambda: patient.in_slurm().is_usable, 120)


def test_a_reset_cures_xid119_and_restores_the_node_but_cannot_cure_xid79(lab, patient):
    lab.inject(NODE, "xid119")
    assert "In use by another client" in patient.host.check_output("! nvidia-smi --gpu-reset")
    assert patient.host.check_output("python3 -c %s", RESET) == "reset 4 GPUs"
    assert patient.faults() == []
    lab.inject(NODE, "xid79")
    assert "lists no GPU" in patient.host.check_output("python3 -c %s", RESET)


def test_slurm_sees_a_reboot_which_cures_xid79_and_no_broken_part(lab, patient):
    for fault in ("xid79", "port-slow", "bad-arithmetic"):
        lab.inject(NODE, fault)
    patient.boots_after("scontrol reboot %s", NODE)
    assert patient.in_slurm().is_drained
    assert patient.faults() == ["ports"]
    assert patient.host.file("/run/simulated/machine.json").contains('"miscalculates": true')


def test_a_power_cycle_needs_only_the_health_service_and_cures_a_stuck_gpu(lab, patient):
    with bmc.serving(Lab.load()):
        try:
            repairing = {"health_service_drain": True, "health_service_repair": True}
            run = lab.play("playbooks/health-service.yml", "-e", f"@{bmc.VARIABLES}", "--diff", variables=repairing)
            assert run.returncode == 0, run.stdout
            assert json.loads(bmc.VARIABLES.read_text())["slurm_power_password"] not in run.stdout
            assert (patient.ctl.file(BMCS).user, patient.ctl.file(BMCS).mode) == ("root", 0o400)

            lab.inject(NODE, "stuck-gpu")
            patient.boots_after("scontrol reboot %s", NODE)
            assert "xid" in patient.faults()
            patient.boots_after("python3 -c %s", POWER_CYCLE)
            assert patient.faults() == []
        finally:
            run = lab.play("playbooks/health-service.yml")
    assert run.returncode == 0, run.stdout
    assert not patient.ctl.file(BMCS).exists
