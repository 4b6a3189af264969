"""Run the training benchmark on this machine, without Slurm. The results folder is like a campaign's."""

from __future__ import annotations

import inspect
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from gpufleet import __version__
from gpufleet.bench.campaign.suites import TrainingTest
from gpufleet.bench.read import read_job
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import TRAINING, CampaignJob, ToolRun
from gpufleet.bench.training import trainer
from gpufleet.errors import UserError

_ADVICE = "Install it there, or name another Python with --python."


def train_here(test: TrainingTest, python: str, folder: Path) -> Iterator[tuple[CampaignJob, list[ToolRun]]]:
    """Yield each mode's job and runs when it ends."""
    host = socket.gethostname().partition(".")[0]
    manifest = Manifest(
        nodes={host: ""},
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        versions={"gpufleet": __version__},
        settings={"tests": {"training": asdict(test)}, "python": python},
    )
    for mode in test.modes:
        job = CampaignJob(f"{mode}.log", TRAINING, mode, (host,))
        exit_code = _train(test, mode, python, folder / job.file)
        job = replace(job, exit_code=exit_code, timed_out=exit_code is None)
        runs = read_job(folder, job, manifest.nodes)
        if exit_code == trainer.SET_UP_FAILED:
            (folder / job.file).unlink()
            raise UserError(runs[0].problem)
        manifest.jobs.append(job)
        manifest.finished = len(manifest.jobs) == len(test.modes)
        manifest.save(folder)
        yield job, runs


def _train(test: TrainingTest, mode: str, python: str, output: Path) -> int | None:
    """Return the exit code, or None after a timeout. The script is in an empty folder, so it imports no local file."""
    with tempfile.TemporaryDirectory() as scratch, output.open("wb") as log:
        script = Path(scratch) / "trainer.py"
        script.write_text(inspect.getsource(trainer), encoding="utf-8")
        argv = [python, str(script), trainer.request(mode, test.recipe, _ADVICE)]
        try:
            return subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=test.time_limit_s)
        except subprocess.TimeoutExpired:
            return None
        except OSError as error:
            output.unlink()
            raise UserError(f"{python} cannot be run: {error.strerror}. Name a Python with --python.") from error
