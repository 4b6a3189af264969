"""The dispatcher of campaigns and acceptance tests, in a process that may have only 1,024 open files."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

_DISPATCH = """
import collections, dataclasses, pathlib, resource, sys, threading
from gpufleet.bench.campaign.dispatch import Dispatcher
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.campaign.suites import NcclTest
from gpufleet.bench.campaign.tasks import nccl_tasks
from gpufleet.slurm import jobs

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
jobs._POLL_S = 0.5
folder, machines = pathlib.Path(sys.argv[1]), {f"a{number}": Machine("h100x8", 8) for number in range(int(sys.argv[2]))}
tasks = [next(iter(nccl_tasks(NcclTest("node"), machine, [host], 1))) for host, machine in machines.items()]
tasks = [dataclasses.replace(task, job=dataclasses.replace(task.job, together=True)) for task in tasks]
settings = BenchmarkSettings(machines, {}, "", user=folder.owner())
events = Dispatcher(folder, settings, threading.Event()).run(tasks)
print(dict(collections.Counter(getattr(event, "exit_code", None) or getattr(event, "cause", "ok") for event in events)))
"""


@pytest.fixture
def campaign(tmp_path):
    """Like the real one, its salloc stays for as long as the job's command runs."""

    def start(nodes, srun="", salloc=""):
        programs = {
            "scontrol": f"""[ "$2" = config ] && exec echo PreemptMode = OFF
                printf 'NodeName=a%s\\n   State=IDLE\\n' $(seq 0 {nodes})""",
            "salloc": f"""{salloc}
                while [ "$1" != sh ]; do shift; done; SLURM_JOB_ID=$$ "$@"; echo $? >>{tmp_path}/ended""",
            "srun": srun,
        }
        for name, script in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "ended").touch()
        source = Path(__file__).parents[3] / "src"
        env = {**os.environ, "PATH": f"{tmp_path}:/usr/bin:/bin", "TMPDIR": str(tmp_path), "PYTHONPATH": str(source)}
        argv = [sys.executable, "-c", _DISPATCH, tmp_path, str(nodes)]
        return subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True)

    return start


def test_a_thousand_jobs_run_at_the_same_time_and_all_end_as_completed(campaign, tmp_path):
    assert campaign(1000).communicate(timeout=120)[0] == "{'ok': 1000}\n"
    assert (tmp_path / "ended").read_text() == "0\n" * 1000
    assert not list(tmp_path.glob("gpufleet-salloc-*"))


def test_a_refusal_has_its_cause(campaign, tmp_path):
    refusing = campaign(2, salloc="echo 'salloc: error: Invalid account' >&2; echo 'salloc: revoked' >&2; exit 1")
    assert refusing.communicate(timeout=60)[0] == "{'Invalid account': 2}\n"
    assert not list(tmp_path.glob("gpufleet-salloc-*"))


def test_the_jobs_end_when_the_campaign_is_killed(campaign, tmp_path):
    with campaign(3, srun="kill -9 $PPID") as killed:
        assert killed.wait(60) == -signal.SIGKILL
    deadline = time.monotonic() + 30
    while (tmp_path / "ended").read_text() != "0\n" * 3:
        assert time.monotonic() < deadline
        time.sleep(0.05)
