"""Measure what the agent costs a node: the installed command, in its own process, on 8 simulated GPUs.

Only its own CPU time is counted, not that of the tools that it runs.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import Queue
from typing import Any
from unittest.mock import patch

from gpufleet.admin import bundle
from gpufleet.common.convert import to_json
from gpufleet.controller.server import Server
from gpufleet.hardware import Hardware
from gpufleet.health.settings import HealthSettings
from gpufleet.jobs.progress.messages import Instruction
from labctl.state import LAB_SOURCE
from speed.figure import Figure
from speed.release import released_tree

NEEDS_CROWD = False

_PASSES = 20
_IDLE_S = 10
_WHILE_A_JOB_WRITES = Instruction(report_in_s=180)  # what the controller answers by default
_HARDWARE = Hardware(sockets=1, cores_per_socket=16, memory_mb=4096, gpus=8, pcie_width=16, nvlinks=18, ports=8)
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
_MUNGE = {"munge": "cat", "unmunge": r"printf 'UID: root (0)\n\n'; cat"}

# The release's own benchmark speaks its protocol. It gets today's simulator, so that both check the same node.
_MEASURE_RELEASE = f"""
import pathlib, sys, time
from speed import agent
agent.LAB_SOURCE, agent._PASSES = pathlib.Path(sys.argv[1]), {_PASSES}
agent._cpu_ms = lambda pid: time.clock_gettime(~pid << 3 | 2) * 1000
print(*(figure.value for figure in agent.measure()))
"""

_Received = dict[str, Queue[Any]]  # by request


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        xml_kb = _build_node(folder) // 1000
        with _agent(folder, interval_s=1) as (pid, received):
            before = _cpu_ms(pid)
            for _ in range(_PASSES):
                _await_pass(received)
            per_pass = (_cpu_ms(pid) - before) / _PASSES
            (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        with _agent(folder, interval_s=60) as (pid, _):
            before = _cpu_ms(pid)
            time.sleep(_IDLE_S)
            idle = (_cpu_ms(pid) - before) / _IDLE_S
    detail = (
        f"mean of {_PASSES}, with metrics and report; 8 GPUs in {xml_kb} kB of XML, 8 RoCE ports, 8 jobs, simulated"
    )
    figures = (
        Figure("agent, CPU of one pass", per_pass, "ms", detail, at_most=50),
        Figure("agent, peak memory", int(peak_kb) * 1024 / 1e6, "MB", at_most=40),
        Figure("agent, CPU between passes", idle, "ms/s", "following a quiet kernel log"),
    )
    for ours, released in zip(figures, _release_figures()):
        yield ours
        detail = f"{ours.value:.3g} {ours.unit} against {released:.3g} {ours.unit}"
        yield Figure(f"{ours.name}, over 0.1.0", ours.value / released, "x", detail, at_most=1.1)


def _release_figures() -> list[float]:
    with released_tree() as release:
        environment = {**os.environ, "PYTHONPATH": f"{release}/lab:{release}/src"}
        argv = [sys.executable, "-B", "-c", _MEASURE_RELEASE, str(LAB_SOURCE)]
        return list(map(float, subprocess.check_output(argv, cwd=release, env=environment).split()))


def _build_node(folder: Path) -> int:
    environment = {**os.environ, "SIMULATED_ROOT": str(folder), "PYTHONPATH": str(LAB_SOURCE / "hardware")}
    subprocess.run([sys.executable, "-B", "-c", _SIMULATE], env=environment, check=True)
    (folder / "gpufleet").write_bytes(bundle.executable())
    (folder / "bin").mkdir()
    for tool in ("nvidia-smi", "ethtool", "chronyc"):
        (folder / "bin" / tool).symlink_to(LAB_SOURCE / "hardware/tools/replay")
    for tool, script in _MUNGE.items():
        (folder / "bin" / tool).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / tool).chmod(0o755)
    checks = HealthSettings(_HARDWARE, mounts=("/dev",), disks=("/dev",), state_dir=str(folder))
    checks = replace(checks, kernel_log=f"{folder}/kmsg", sysfs=f"{folder}/sys", procfs=f"{folder}/proc")
    (folder / "checks.json").write_text(json.dumps(checks.to_json()))
    for answer in folder.glob("answers/ethtool*"):
        answer.write_text(answer.read_text() + _OTHER_COUNTERS)
    xml = folder / "answers/nvidia-smi -q -x"
    process = f"<processes><process_info><pid>{os.getpid()}</pid></process_info>"
    _start_jobs(folder / "cgroups")
    return xml.write_text(xml.read_text().replace("</gpu>", f"{_OTHER_FIELDS}</gpu>").replace("<processes>", process))


def _start_jobs(cgroups: Path) -> None:
    """As many as there are GPUs, in the layout of cgroup v2. This process stands for each one's trainer."""
    for number in range(_HARDWARE.gpus):
        job = cgroups / f"system.slice/slurmstepd.scope/job_{number + 1}"
        for step in ("extern", "batch", "0"):
            for part in ("slurm", "user/task_0", "user/task_special"):
                (job / f"step_{step}" / part).mkdir(parents=True)
        for group in job.glob("**/"):
            (group / "cgroup.procs").touch()
        (job / "step_0/user/task_0/cgroup.procs").write_text(f"{os.getpid()}\n")
        (job / "memory.stat").write_text("anon 1000000000\nshmem 0\n")


@contextmanager
def _agent(folder: Path, interval_s: int) -> Iterator[tuple[int, _Received]]:
    """Its pid and its reports, once it has made its first pass, and its first report on each job's progress."""
    received: _Received = {"report": Queue(), "samples": Queue(), "progress": Queue()}

    def answer(uid: int, request: Any, report: Any) -> dict[str, Any]:
        received[request].put(report)
        return to_json(_WHILE_A_JOB_WRITES) if request == "progress" else {"clearance": None}

    environment = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "SIMULATED_ROOT": str(folder)}
    with patch.dict(os.environ, environment), Server(("127.0.0.1", 0), answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"controller": "127.0.0.1", "port": server.server_address[1], "metrics_dir": str(folder)}
        (folder / "service.json").write_text(json.dumps({**settings, "interval_s": interval_s}))
        command = [sys.executable, "-IS", "gpufleet", "agent", "--settings=service.json", "--checks=checks.json"]
        command.append("--cgroups=cgroups")
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as agent:
            try:
                _await_pass(received)
                for _ in range(_HARDWARE.gpus):
                    received["progress"].get(timeout=60)
                time.sleep(0.5)
                received.update(report=Queue(), samples=Queue())
                yield agent.pid, received
            finally:
                agent.kill()
                server.shutdown()


def _await_pass(received: _Received) -> None:
    """A check that gave up early would look cheap."""
    if findings := received["report"].get(timeout=60)["findings"]:
        raise SystemExit(f"The simulated node is not healthy: {findings}")
    if sum(bool(job["gpus"]) for job in received["samples"].get(timeout=60)["jobs"].values()) != _HARDWARE.gpus:
        raise SystemExit("The agent has not sampled the simulated jobs.")
    time.sleep(0.2)  # for the agent to read the answer


def _cpu_ms(pid: int) -> float:
    """This is the clock that Linux gives for clock_getcpuclockid(pid). /proc counts only in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2) * 1000
