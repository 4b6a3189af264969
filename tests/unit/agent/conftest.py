"""A node with two GPUs. Its nvidia-smi and systemctl follow the rules of the real ones, and note each command."""

import fnmatch
import os
import time
from types import SimpleNamespace

import pytest

from gpufleet.agent import gpu_reset, gpu_users
from gpufleet.agent.loop import Agent
from gpufleet.common import process
from gpufleet.common.convert import from_json, to_json
from gpufleet.hardware import Hardware
from gpufleet.health import installed
from gpufleet.health.checker import Checker
from gpufleet.health.checks import CHECK_NAMES
from gpufleet.health.settings import HealthSettings
from gpufleet.protocol.reports import NodeReport, Order
from gpufleet.protocol.settings import ServiceSettings

HOLDERS = {
    f"{name}.service" for name in ("dcgm-exporter", "nvidia-dcgm", "nvidia-fabricmanager", "nvidia-persistenced")
}
AFTER_RESET = {"-pm": "0", "-pl": "700", "-c": "DEFAULT"}
GPU = """<gpu id="00000000:0{index}:00.0"><product_name>H100</product_name>
<persistence_mode>{persistence}</persistence_mode><compute_mode>{mode}</compute_mode>
<gpu_power_readings><current_power_limit>{limit} W</current_power_limit>
<default_power_limit>700 W</default_power_limit></gpu_power_readings>
<fabric><state>{fabric}</state></fabric>{more}</gpu>"""


class Node:
    def __init__(self, folder):
        self.folder, self.uptime_s, self.has_job = folder, 10**6, False
        self.active, self.manager_started_us = {*HOLDERS, "sshd.service"}, 1
        self.gpus = [{"-pm": "1", "-pl": "500", "-c": "EXCLUSIVE_PROCESS"}, dict(AFTER_RESET)]
        self.links, self.fabric, self.more_xml = 2, "Completed", ""
        self.commands, self.hooks, self.resets = [], {}, 0
        self.answer, self.reports = {"clearance": None}, []
        self.checks = HealthSettings(
            Hardware(gpus=2, nvlinks=2, fabric_manager=True),
            skip=tuple(set(CHECK_NAMES) - {"kernel-log", "gpus", "nvlink", "services"}),
            kernel_log=str(folder / "kmsg"),
            procfs=str(folder / "proc"),
            sysfs=str(folder / "sys"),
            state_dir=str(folder / "state"),
        )
        (folder / "proc/sys/kernel/random").mkdir(parents=True)
        self.boot("first")

    def boot(self, boot_id):
        (self.folder / "kmsg").write_text("6,0,0,-;Linux version 6.1.0\n")
        (self.folder / "proc/sys/kernel/random/boot_id").write_text(boot_id)
        self.start_agent()

    def start_agent(self, repair=True):
        settings = ServiceSettings(node_name="n1", metrics_dir=str(self.folder), drain=True, repair=repair)
        self.agent = Agent(settings, Checker(self.checks, service=True), SimpleNamespace(ask=self.ask))
        self.agent._orders.restore_after_kill()

    def ask(self, request, **fields):
        self.reports.append(from_json(NodeReport, fields))
        return self.answer

    def check(self):
        self.agent.check()
        assert self.agent.report()
        return self.reports[-1]

    def send(self, task, at=None):
        self.answer["order"] = to_json(Order(at or time.time(), task))
        self.check()

    def finish(self):
        """The report that follows the order's end."""
        if self.agent._orders._supervisor.is_alive():
            self.agent._orders._supervisor.join(10)
        return self.check()

    def order(self, task, at=None):
        self.send(task, at)
        return self.finish()

    def log_xid(self, number):
        sequence = len((self.folder / "kmsg").read_text().splitlines())
        with (self.folder / "kmsg").open("a") as log:
            log.write(f"4,{sequence},9000000,-;NVRM: Xid (PCI:0000:01:00): {number}, pid=1, x\n")

    def open_gpu(self, pid, cgroup):
        (self.folder / f"proc/{pid}/fd").mkdir(parents=True)
        (self.folder / f"proc/{pid}/fd/3").symlink_to("/dev/nvidia1")
        (self.folder / f"proc/{pid}/cgroup").write_text(f"0::{cgroup}\n")

    @property
    def setup(self):
        return set(self.active), [dict(gpu) for gpu in self.gpus]

    def run(self, argv, *_, **__):
        """A hook is for the commands that begin with its key. It may give their answer."""
        self.commands.append(command := " ".join(argv))
        for start, hook in list(self.hooks.items()):
            if command.startswith(start) and (answer := hook()):
                return process.Output(*answer, "")
        tool = {"systemctl": self._systemctl, "nvidia-smi": self._nvidia_smi}.get(argv[0])
        return process.Output(*(tool(*argv[1:]) if tool else (0, "output")), "")

    def _systemctl(self, verb, *words):
        names = [word for word in words if not word.startswith("-")]
        if verb == "list-units":
            units = {unit for pattern in names for unit in fnmatch.filter(self.active, pattern)}
            return 0, "".join(f"{unit} loaded active running A service\n" for unit in sorted(units))
        if verb == "is-active":
            return 0, "active" if f"{names[0]}.service" in self.active else "inactive"
        if verb == "show":
            return 0, f"ActiveState=active\nActiveEnterTimestampMonotonic={self.manager_started_us}"
        if verb == "start" and "nvidia-fabricmanager.service" in set(names) - self.active:
            self.manager_started_us = int(time.monotonic() * 1e6)
        self.active = self.active | set(names) if verb == "start" else self.active - set(names)
        return 0, ""

    def _nvidia_smi(self, *words):
        if words == ("-q", "-x"):
            gpus = "".join(self._xml(index, gpu) for index, gpu in enumerate(self.gpus))
            return 0, f'<?xml version="1.0" ?>\n<nvidia_smi_log><attached_gpus>2</attached_gpus>{gpus}</nvidia_smi_log>'
        if words[0] == "nvlink":
            links = "".join(f"\t Link {link}: 26.562 GB/s\n" for link in range(self.links))
            return 0, "".join(f"GPU {index}: H100 (UUID: GPU-{index})\n{links}" for index in (0, 1))
        if words == ("--gpu-reset",):
            if self.active & HOLDERS or any(gpu["-pm"] == "1" for gpu in self.gpus):
                return 255, "GPU 00000000:00:00.0: In use by another client"
            self.gpus, self.resets = [dict(AFTER_RESET) for _ in self.gpus], self.resets + 1
        elif len(words) > 1 and words[-2] in AFTER_RESET:
            for gpu in [self.gpus[int(words[1])]] if words[0] == "-i" else self.gpus:
                gpu[words[-2]] = words[-1]
        return 0, "All done."

    def _xml(self, index, gpu):
        persistence, mode = "Enabled" if gpu["-pm"] == "1" else "Disabled", gpu["-c"].title()
        fields = {"limit": gpu["-pl"], "fabric": self.fabric, "more": self.more_xml}
        return GPU.format(index=index, persistence=persistence, mode=mode, **fields)


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(installed, "FILE", tmp_path / "health-defaults.json")
    monkeypatch.setattr(gpu_users, "_PROC", tmp_path / "proc")
    for module in (gpu_users, gpu_reset):
        monkeypatch.setattr(module, "_PAUSE_S", 0)
    node, monotonic, began = Node(tmp_path), time.monotonic, time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() - began + node.uptime_s)
    monkeypatch.setattr(process, "run", node.run)
    monkeypatch.setattr(gpu_users, "runs_jobs", lambda: node.has_job)
    return node
