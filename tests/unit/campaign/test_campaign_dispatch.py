"""The real dispatcher, with small programs in place of Slurm's tools."""

from threading import Event

import pytest

from gpufleet.bench.campaign.dispatch import Dispatcher, NotRun
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.campaign.suites import NcclTest
from gpufleet.bench.campaign.tasks import nccl_tasks
from gpufleet.slurm import jobs

SALLOC = 'while [ "$1" != sh ]; do shift; done; SLURM_JOB_ID=7 exec "$@"'
MACHINE = Machine("h100x8", 8)


@pytest.fixture
def run_pair(tmp_path, monkeypatch):
    """a1 is idle, and a2 is in the state that the test gives it."""
    programs = {
        "scontrol": """[ "$2" = config ] && exec printf '%s\\n' "PreemptMode = $MODE" "ResumeTimeout = 600 sec"
            printf 'NodeName=%s\\n   State=%s\\n   Partitions=gpu\\n' a1 IDLE a2 "$STATE"
        """,
        "salloc": f"echo $* >{tmp_path}/submitted; {SALLOC}",
        "srun": "",
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setattr(jobs, "_POLL_S", 0.01)

    def run(preempt_mode, state):
        monkeypatch.setenv("MODE", preempt_mode)
        monkeypatch.setenv("STATE", state)
        settings = BenchmarkSettings({"a1": MACHINE, "a2": MACHINE}, {}, "", user=tmp_path.owner(), wait_s=0)
        tasks = list(nccl_tasks(NcclTest("pairs"), MACHINE, ["a1", "a2"], 1))
        return list(Dispatcher(tmp_path, settings, Event()).run(tasks))

    return run


@pytest.mark.parametrize("preempt_mode", ["REQUEUE", "GANG,SUSPEND"])
def test_no_job_is_submitted_that_could_preempt_a_users(run_pair, tmp_path, preempt_mode):
    assert run_pair(preempt_mode, "MIXED") == [NotRun(("a2",), "busy with a job that the benchmark might preempt")]
    assert not (tmp_path / "submitted").exists()


@pytest.mark.parametrize(("preempt_mode", "state"), [("OFF", "MIXED"), ("REQUEUE", "IDLE+COMPLETING")])
def test_a_job_that_can_preempt_nobody_waits_in_the_queue(run_pair, preempt_mode, state):
    assert [job.exit_code for job in run_pair(preempt_mode, state)] == [0]


@pytest.mark.parametrize(("state", "waits"), [("IDLE+POWERED_DOWN", True), ("IDLE", False)])
def test_a_node_that_slurm_takes_for_off_gets_the_time_to_boot(run_pair, tmp_path, state, waits):
    run_pair("OFF", state)
    assert ("--immediate=600" in (tmp_path / "submitted").read_text()) is waits
