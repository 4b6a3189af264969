"""The whole path on a new lab: install, publish the modules, break two nodes, and find them."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Iterator

from gpufleet.bench.judge import judge_results
from gpufleet.bench.verdicts import Verdict
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.findings import Status
from labctl import access, cluster, faults, libraries
from labctl.state import LAB_SOURCE, REPOSITORY, STATE, Lab, Shape

_FAULTS = {"gpu2": "xid79", "gpu4": "slow-link"}
_HEALTH = STATE / "health.json"
_RESULTS = STATE / "results"
_EXIT_FAILED_HOSTS = 2
_HARMLESS_WARNING = "Found both group and host with same name: login"

_NEXT = """\
The lab is still running, with both faults. Try next:
  lab/lab exec ctl gpufleet status                                the cluster at a glance
  lab/lab exec --user user1 login srun --gres=gpu:1 nvidia-smi    a job, as a user
  lab/lab exec --user user1 login module avail                    the published modules
  lab/lab clear gpu2 && lab/lab play playbooks/health-check.yml   repair a node, and check again
  lab/lab faults                                                  what else can be broken
  lab/lab down                                                    remove the lab"""


def run() -> int:
    start = time.monotonic()

    def heading(text: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - start), 60)
        print(f"\n[{minutes}:{seconds:02}] {text}", flush=True)

    heading("Start a new lab, in place of any earlier one. Slurm is real; GPUs and nccl-tests are simulated.")
    cluster.down()
    lab = cluster.up(Shape())
    heading("Install the cluster: playbooks/site.yml")
    _play(lab, "playbooks/site.yml")
    if libraries.exist_for_this_machine():
        heading("Publish cuDNN and NCCL: update-modulefile.yml")
        _play(lab, "update-modulefile.yml")
    heading("Break two nodes: " + ", ".join(f"lab/lab inject {node} {fault}" for node, fault in _FAULTS.items()))
    for node, fault in _FAULTS.items():
        faults.inject(lab, node, fault)
    heading("Check every node: playbooks/health-check.yml")
    _play(lab, "playbooks/health-check.yml", f"--extra-vars=health_json={_HEALTH}", finds_faults=True)
    heading("Benchmark the nodes: playbooks/benchmark.yml")
    _play(lab, "playbooks/benchmark.yml", f"--extra-vars=benchmark_results_dir={_RESULTS}", finds_faults=True)

    heading("Verdicts, on simulated hardware")
    # A node that fails both is named for its health, which is nearer to the cause.
    causes = {**dict(_slow_or_broken()), **dict(_unhealthy())}
    print(f"ok     {fold(set(lab.addresses) - set(causes))}")
    print(*(f"fail   {node}   {cause}" for node, cause in sorted(causes.items())), sep="\n")
    if set(causes) != set(_FAULTS):
        raise UserError(f"The demo broke {fold(_FAULTS)}, and the checks named {fold(causes) or 'no node'}.")
    print(f"\n{_NEXT}")
    return 0


def _play(lab: Lab, playbook: str, *options: str, finds_faults: bool = False) -> None:
    progress = {"ANSIBLE_CALLBACK_PLUGINS": str(LAB_SOURCE / "callback_plugins"), "ANSIBLE_STDOUT_CALLBACK": "progress"}
    with subprocess.Popen(
        access.inside(["ansible-playbook", playbook, *options]),
        cwd=REPOSITORY,
        env={**access.environment(lab), **progress},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as ansible:
        sys.stderr.writelines(line for line in ansible.stderr or () if _HARMLESS_WARNING not in line)
    if ansible.returncode and not (finds_faults and ansible.returncode == _EXIT_FAILED_HOSTS):
        raise UserError(f"{playbook} failed. To see all of its output, run: lab/lab play {playbook}")


def _unhealthy() -> Iterator[tuple[str, str]]:
    for node, host in json.loads(_HEALTH.read_text())["hosts"].items():
        if Status(host["status"]) in (Status.FAIL, Status.UNKNOWN):
            yield node, host["summary"]


def _slow_or_broken() -> Iterator[tuple[str, str]]:
    for folder in _RESULTS.glob("*"):
        report = judge_results(folder)
        yield from ((node, report.nodes[node].summary) for node in report.hosts(Verdict.BAD))
