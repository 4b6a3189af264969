"""Two ranks of the simulated training, as real processes."""

import os
import subprocess
import sys

import pytest

RANK = """
import sys
from pathlib import Path
from simulator import machine, steps
machine.ROOT.mkdir(exist_ok=True)
node = machine.Machine()
node.gpus[2].lost = sys.argv[2] == "lost"
node.save()
steps.STEP_S = 0.001
steps.train(Path("checkpoint"), 2, int(sys.argv[1]))
"""


@pytest.fixture
def start(repository, tmp_path):
    started = []

    def start_ranks(run, last_step, *gpus):
        for rank, gpu in enumerate(gpus):
            slurm = {"PROCID": rank, "NTASKS": len(gpus), "JOB_ID": 7, "RESTART_COUNT": run, "JOB_NODELIST": "a[1-2]"}
            env = {f"SLURM_{name}": str(value) for name, value in slurm.items()}
            env |= {**os.environ, **env, "PYTHONPATH": str(repository / "lab/hardware"), "SIMULATED_ROOT": str(rank)}
            argv = [sys.executable, "-B", "-c", RANK, str(last_step), gpu]
            started.append(subprocess.Popen(argv, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True))
        return started[-len(gpus)]

    yield start_ranks
    for process in started:
        process.kill()
        process.communicate()


def said(first_rank):
    return [line.split(" ", 1)[1] for line in first_rank.communicate(timeout=60)[0].splitlines()]


def test_the_next_run_resumes_from_the_last_saved_step(start):
    assert said(start(0, 15, "ok", "ok")) == ["starts from step 0 on a[1-2]", "saves step 10", "ends at step 15"]
    assert said(start(1, 20, "ok", "ok")) == ["resumes from step 10 on a[1-2]", "saves step 20", "ends at step 20"]


def test_the_others_wait_for_a_rank_that_has_lost_its_gpu(start, tmp_path):
    first_rank = start(0, 10, "ok", "lost")
    first_rank.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        first_rank.wait(timeout=0.5)
    assert not (tmp_path / "checkpoint/step").exists()
