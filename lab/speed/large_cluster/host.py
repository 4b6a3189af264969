"""Start the daemons in the sandbox, fill Slurm with jobs, and read what each daemon uses."""

from __future__ import annotations

import json
import os
import re
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from gpufleet.common.hostlist import fold
from gpufleet.protocol.settings import SETTINGS_FILE

PORT = 6750
METRICS = Path("/srv/disk/metrics")
LOG = Path("/var/log/gpufleet-controller.log")
OPEN_FILES = 1024

_NODES_OF_A_JOB = 16
# Without a second address, getaddrinfo resolves nothing for Slurm, not even 127.0.0.1.
_PREPARE = f"""
hostname ctl; echo 127.0.0.1 localhost ctl >/etc/hosts; ip address add 127.0.0.2/8 dev lo
install -d -o munge /run/munge; mkdir -p /etc/gpufleet /srv/disk/slurm {METRICS} {METRICS}-private
"""
_SLURM_CONF = """
ClusterName=large
SlurmctldHost=ctl(127.0.0.1)
SlurmUser=root
StateSaveLocation=/srv/disk/slurm
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
GresTypes=gpu
SlurmdTimeout=0
NodeName=DEFAULT Sockets=2 CoresPerSocket=48 ThreadsPerCore=2 RealMemory=2000000 Gres=gpu:h100:8 State=FUTURE
NodeName={nodes} NodeAddr={addresses}
PartitionName=gpu Nodes={nodes} Default=YES
"""


class Daemon:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._proc = Path(f"/proc/{process.pid}")

    @property
    def cpu_s(self) -> float:
        """With the child processes that have ended."""
        fields = (self._proc / "stat").read_text().rpartition(") ")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_mb(self) -> float:
        (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", (self._proc / "status").read_text())
        return int(peak_kb) * 1024 / 1e6


def address_of(node: str) -> str:
    high, low = divmod(int(node[1:]) - 1, 250)
    return f"127.1.{high}.{low + 1}"


def start_munge() -> Daemon:
    run("sh", "-ec", _PREPARE)
    munged = subprocess.Popen(["munged", "--foreground"], user="munge", stderr=subprocess.DEVNULL)
    _wait_for("munged", Path("/run/munge/munged.pid").exists)
    return Daemon(munged)


def start_slurm(nodes: Sequence[str]) -> Daemon:
    """No slurmd runs. slurmctld calls no node that is FUTURE at its start, and with SlurmdTimeout=0 none later."""
    conf = _SLURM_CONF.format(nodes=fold(nodes), addresses=fold(map(address_of, nodes)))
    Path("/etc/slurm/slurm.conf").write_text(conf)
    slurmctld = subprocess.Popen(["slurmctld", "-D", "-c"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _wait_for("slurmctld", lambda: _listens(6817))
    run("sinfo")
    time.sleep(8)  # it calls all nodes 3 s after its start
    run("scontrol", "update", f"NodeName={fold(nodes)}", "State=DOWN", "Reason=FUTURE cannot become IDLE directly")
    run("scontrol", "update", f"NodeName={fold(nodes)}", "State=IDLE")
    return Daemon(slurmctld)


def start_jobs(nodes: Sequence[str]) -> dict[str, int]:
    """Each node's job. One job has a quarter of the nodes, small ones have most others, and a tenth is idle."""
    large, busy = len(nodes) // 4, len(nodes) * 9 // 10
    small = (nodes[first : min(first + _NODES_OF_A_JOB, busy)] for first in range(large, busy, _NODES_OF_A_JOB))
    jobs = {}
    for hosts in (nodes[:large], *small):
        said = run("salloc", "--no-shell", "--immediate=20", "--exclusive", "--gres=gpu:8", f"--nodelist={fold(hosts)}")
        (number,) = re.findall(r"Granted job allocation (\d+)", said)
        jobs.update(dict.fromkeys(hosts, int(number)))
    return jobs


def start_service(open_files: int) -> Daemon:
    settings = {"port": PORT, "drain": True, "state_dir": "/srv/disk/controller", "metrics_dir": str(METRICS)}
    # With 3, each node's third report would start a round in release 0.1.0, which would then not be at rest.
    SETTINGS_FILE.write_text(json.dumps({**settings, "passes_to_resume": 1}))
    with LOG.open("w") as log:
        argv = ["prlimit", f"--nofile={open_files}", "gpufleet", "controller"]
        service = subprocess.Popen(argv, stdout=log, stderr=log)
    _wait_for("gpufleet-controller", (METRICS / "slurm.prom").exists)
    return Daemon(service)


def allow_all_open_files() -> int:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most


def run(*argv: str) -> str:
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(argv)[:200]} has failed: {done.stdout[-2000:]}")
    return done.stdout


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _wait_for(name: str, is_up: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not is_up():
        if time.monotonic() > deadline:
            raise SystemExit(f"{name} has not started in 30 s.")
        time.sleep(0.05)
