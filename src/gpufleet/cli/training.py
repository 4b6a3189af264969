"""Train one Keras model on this machine in five modes, and compare their speed and what they learn.

examples:
  gpufleet training --python ~/tf/bin/python
  gpufleet training --modes one-gpu,mirrored --rows 100000 --batch 1024 --epochs 5
  srun --gpus-per-node=8 gpufleet training

It needs no root and no Slurm, only a Python that has TensorFlow.
exit codes: 0 ok, 1 a mode learns worse, 2 a mode failed, 3 unknown or bad usage
"""

from __future__ import annotations

import argparse
import inspect
import json
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, fields, replace
from importlib.util import find_spec
from pathlib import Path

from gpufleet import __version__
from gpufleet.bench import trainer
from gpufleet.bench.campaign import progress
from gpufleet.bench.campaign.suites import TrainingTest
from gpufleet.bench.judge import judge_results
from gpufleet.bench.read import read_job
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import TRAINING, CampaignJob
from gpufleet.bench.show.document import as_json
from gpufleet.bench.show.text import as_text
from gpufleet.common.files import explained
from gpufleet.errors import UserError

_NUMBERS = {
    "rows": "rows of generated data; a fifth is used only to test the model",
    "features": "inputs in each row",
    "targets": "outputs in each row",
    "epochs": "passes over the rows",
    "batch": "rows in one step, over all devices",
    "seed": "random seed for the data, the weights and the order of the rows",
    "logical_cpus": "devices that the mirrored modes use where there is no GPU",
    "time_limit_s": "time limit for each mode, in seconds",
}

_ADVICE = "Install it there, or name another Python with --python."


def configure(parser: argparse.ArgumentParser) -> None:
    add, default = parser.add_argument, TrainingTest()
    python = sys.executable if find_spec("tensorflow") else "python3"
    add("--python", default=python, metavar="PROGRAM", help="a Python that has TensorFlow (default: %(default)s)")
    add("--modes", type=_names, default=default.modes, metavar="LIST", help=f"some of {', '.join(default.modes)}")
    for name, meaning in _NUMBERS.items():
        flag = f"--{name.replace('_', '-')}"
        add(flag, type=int, default=getattr(default, name), metavar="N", help=f"{meaning} (default: %(default)s)")
    add("--results", type=Path, metavar="FOLDER", help="keep the logs in this new folder, for `gpufleet report`")
    add("--json", action="store_true", help="print JSON instead of text")


def run(arguments: argparse.Namespace) -> int:
    test = TrainingTest(**{key.name: getattr(arguments, key.name) for key in fields(TrainingTest)})
    with tempfile.TemporaryDirectory() as scratch:
        folder = _new_folder(arguments.results) if arguments.results else Path(scratch)
        _train_all_modes(test, arguments.python, folder)
        report = judge_results(folder)
    print(json.dumps(as_json(report), indent=2) if arguments.json else as_text(report))
    return report.status.exit_code


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _new_folder(folder: Path) -> Path:
    with explained(f"{folder}: cannot be made", "Name a new folder for the results."):
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UserError(f"{folder}: is not empty. Name a new folder for the results.")
    return folder


def _train_all_modes(test: TrainingTest, python: str, folder: Path) -> None:
    """Write a results folder like a campaign's, so that `gpufleet report` can read it."""
    host = socket.gethostname().partition(".")[0]
    manifest = Manifest(
        nodes={host: ""},
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        versions={"gpufleet": __version__},
        settings={"tests": {"training": asdict(test)}, "python": python},
    )
    for count, mode in enumerate(test.modes, 1):
        job = CampaignJob(f"{mode}.log", TRAINING, mode, (host,))
        exit_code = _train(test, mode, python, folder / job.file)
        job = replace(job, exit_code=exit_code, timed_out=exit_code is None)
        runs = read_job(folder, job, manifest.nodes)
        if exit_code == trainer.SET_UP_FAILED:
            (folder / job.file).unlink()
            raise UserError(runs[0].problem)
        manifest.jobs.append(job)
        manifest.finished = count == len(test.modes)
        manifest.save(folder)
        progress.say(f"{count}/{len(test.modes)}  {progress.outcome(job, runs)}")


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
