"""The steps of a simulated training. A rank that has lost its GPU takes none, and the others wait, as in NCCL."""

from __future__ import annotations

import os
import time
from pathlib import Path

from simulator.machine import Machine

STEP_S = 0.25
_SAVE_EVERY = 10


def train(folder: Path, minor: int, last_step: int) -> None:
    rank, ranks = int(os.environ.get("SLURM_PROCID", 0)), int(os.environ.get("SLURM_NTASKS", 1))
    run = folder / f"run-{os.environ.get('SLURM_JOB_ID', os.getpid())}-{os.environ.get('SLURM_RESTART_COUNT', 0)}"
    run.mkdir(parents=True, exist_ok=True)
    checkpoint = folder / "step"

    def say(text: str) -> None:
        if rank == 0:
            print(f"{time.time():.3f} {text}", flush=True)

    saved = int(checkpoint.read_text()) if checkpoint.exists() else 0
    say(f"{'resumes' if saved else 'starts'} from step {saved} on {os.environ.get('SLURM_JOB_NODELIST', 'this node')}")
    for step in range(saved + 1, last_step + 1):
        time.sleep(STEP_S)
        while Machine.load().gpus[minor].lost:
            time.sleep(STEP_S)
        _write(run / str(rank), step)
        while not all(_has_reached(run / str(other), step) for other in range(ranks)):
            time.sleep(STEP_S / 5)
        if rank == 0 and step % _SAVE_EVERY == 0:
            _write(checkpoint, step)
            say(f"saves step {step}")
    say(f"ends at step {last_step}")


def _has_reached(path: Path, step: int) -> bool:
    return path.exists() and int(path.read_text()) >= step


def _write(path: Path, step: int) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(str(step))
    partial.replace(path)
