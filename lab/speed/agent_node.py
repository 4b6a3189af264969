"""A simulated node with 8 GPUs and 8 RoCE ports, whose real agent reports to a listener on the loopback."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import Queue
from typing import Any, NamedTuple

from labctl.state import LAB_SOURCE

GPUS = 8

_PROFILE = {"sockets": 1, "cores_per_socket": 16, "memory_mb": 4096, "gpus": GPUS, "pcie_width": 16, "nvlinks": 18}
_SIMULATE = """
from simulator import faults, kernel, machine
kernel.boot()
faults.publish(machine.Machine([machine.Gpu(f"{bus}9") for bus in range(8)], [machine.Port()] * 8))
"""
# The simulator prints only the fields that are judged. A real GPU has some 300, and a table of its clocks.
_OTHER_FIELDS = (
    "<a_field_that_is_not_judged>N/A</a_field_that_is_not_judged>\n" * 300
    + "<supported_clocks>"
    + "<supported_graphics_clock>1980 MHz</supported_graphics_clock>\n" * 250
    + "</supported_clocks>"
)
# Likewise, ethtool prints some 300 counters of the port, and 100 of each of its 63 queues.
_OTHER_COUNTERS = "     rx_a_counter_that_is_not_judged: 0\n" * 300 + "     ch0_events: 0\n" * 6300
_SYSTEMCTL = r"""#!/bin/sh
[ "$1" = show ] && exec printf 'ActiveState=active\nActiveEnterTimestampMonotonic=1\n'
shift 2; for name; do echo active; done
"""
# It uses the agent's own bundle, and so speaks its protocol. The answers are the controller's while all is well.
_LISTEN = """
import importlib, json, sys, time
sys.path.insert(0, "gpufleet")
def answer(uid, request, content):
    sys.stdout.write(json.dumps([request, time.monotonic(), content]) + "\\n")
    return {"clearance": None, "report_in_s": 180, "look_every_s": 60, "wants_evidence": False, "awaits_output": False}
server = importlib.import_module(sys.argv[1]).Server(("127.0.0.1", 0), answer)
print(server.server_address[1])
server.serve_forever()
"""


class Version(NamedTuple):
    bundle: bytes
    server_module: str


class Cost(NamedTuple):
    own_ms: float
    tools_ms: float  # of the processes that the agent has started


class Node:
    def __init__(self, folder: Path, agent: int, listener: subprocess.Popen[bytes]) -> None:
        self._folder, self._agent = folder, agent
        self._received: dict[str, Queue[tuple[float, Any]]] = {each: Queue() for each in ("report", "samples")}
        threading.Thread(target=self._receive, args=[listener], daemon=True).start()

    @classmethod
    @contextmanager
    def started(cls, folder: Path, version: Version, jobs: int) -> Iterator[Node]:
        """The settings name the node's files and what it should have. All times and limits are the defaults."""
        with ExitStack() as stack:

            def start(*argv: str, **options: Any) -> subprocess.Popen[bytes]:
                process = stack.enter_context(subprocess.Popen(argv, cwd=folder, **options))
                stack.callback(process.kill)
                return process

            _simulate_hardware(folder)
            (folder / "gpufleet").write_bytes(version.bundle)
            for gpu in range(jobs):
                with (folder / f"job-{gpu}.out").open("w") as log:
                    _add_job(folder, gpu, start("sleep", "infinity", stdout=log, stderr=log).pid)
            listener = start(sys.executable, "-uIS", "-c", _LISTEN, version.server_module, stdout=subprocess.PIPE)
            assert listener.stdout
            service = {"controller": "127.0.0.1", "port": int(listener.stdout.readline()), "metrics_dir": str(folder)}
            (folder / "service.json").write_text(json.dumps(service))
            options = ("--settings=service.json", "--checks=checks.json", "--cgroups=cgroups")
            variables = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "SIMULATED_ROOT": str(folder)}
            with (folder / "agent.log").open("w") as log:
                agent = start(sys.executable, "-IS", "gpufleet", "agent", *options, env=variables, stderr=log)
            yield cls(folder, agent.pid, listener)

    def await_healthy_run(self, jobs: int) -> None:
        """A check that gave up early would look cheap."""
        if findings := self._next("report")[1]["findings"]:
            raise SystemExit(f"The simulated node is not healthy: {findings}")
        if jobs and sum(bool(job["gpus"]) for job in self._next("samples")[1]["jobs"].values()) != jobs:
            raise SystemExit("The agent has not sampled the simulated jobs.")

    def seconds_to_report_a_fault(self, gpu: int) -> float:
        log, address = self._folder / "kmsg", f"0000:{gpu}9:00"
        number, logged_at = len(log.read_text().splitlines()), time.monotonic()
        with log.open("a") as file:
            file.write(f"4,{number},{logged_at * 1e6:.0f},-;NVRM: Xid (PCI:{address}): 79, it is off the bus\n")
        while True:
            received_at, report = self._next("report")
            if any(each["status"] == "fail" and address in each["summary"] for each in report["findings"]):
                return received_at - logged_at

    def cost(self) -> Cost:
        """The first is the clock of clock_getcpuclockid(pid). /proc counts only in steps of 10 ms."""
        ticks = Path(f"/proc/{self._agent}/stat").read_text().rpartition(")")[2].split()[13:15]
        tools_s = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return Cost(time.clock_gettime(~self._agent << 3 | 2) * 1000, tools_s * 1000)

    def peak_memory_mb(self) -> float:
        (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._agent}/status").read_text())
        return int(peak_kb) * 1024 / 1e6

    def _receive(self, listener: subprocess.Popen[bytes]) -> None:
        for request, at, content in map(json.loads, listener.stdout or ()):
            self._received.setdefault(request, Queue()).put((at, content))

    def _next(self, request: str) -> tuple[float, Any]:
        return self._received[request].get(timeout=30)


def _simulate_hardware(folder: Path) -> None:
    environment = {**os.environ, "SIMULATED_ROOT": str(folder), "PYTHONPATH": str(LAB_SOURCE / "hardware")}
    (folder / "bin").mkdir(parents=True)
    subprocess.run([sys.executable, "-B", "-c", _SIMULATE], env=environment, check=True)
    for tool in ("nvidia-smi", "ethtool", "chronyc"):
        (folder / "bin" / tool).symlink_to(LAB_SOURCE / "hardware/tools/replay")
    (folder / "bin/systemctl").write_text(_SYSTEMCTL)
    (folder / "bin/systemctl").chmod(0o755)
    for answer in folder.glob("answers/ethtool*"):
        answer.write_text(answer.read_text() + _OTHER_COUNTERS)
    xml = folder / "answers/nvidia-smi -q -x"
    xml.write_text(xml.read_text().replace("</gpu>", f"{_OTHER_FIELDS}</gpu>"))
    (folder / "cgroups/system.slice/slurmstepd.scope").mkdir(parents=True)
    checks = {"hardware": {**_PROFILE, "ports": 8, "fabric_manager": True}, "services": ["slurmd", "munge"]}
    files = {"kernel_log": "kmsg", "sysfs": "sys", "procfs": "proc", "state_dir": "state"}
    paths = {"mounts": ["/dev"], "disks": ["/dev"], **{key: str(folder / name) for key, name in files.items()}}
    (folder / "checks.json").write_text(json.dumps({"version": 1, **checks, **paths}))


def _add_job(folder: Path, gpu: int, pid: int) -> None:
    """In the layout of cgroup v2, with one process on the next free GPU."""
    job = folder / f"cgroups/system.slice/slurmstepd.scope/job_{gpu + 1}"
    for step in ("extern", "batch", "0"):
        for part in ("slurm", "user/task_0", "user/task_special"):
            (job / f"step_{step}" / part).mkdir(parents=True)
    for group in job.glob("**/"):
        (group / "cgroup.procs").touch()
    (job / "step_0/user/task_0/cgroup.procs").write_text(f"{pid}\n")
    (job / "memory.stat").write_text("anon 1000000000\nshmem 0\n")
    xml, process = folder / "answers/nvidia-smi -q -x", f"<process_info><pid>{pid}</pid></process_info>"
    xml.write_text(xml.read_text().replace("<processes></processes>", f"<processes>{process}</processes>", 1))
