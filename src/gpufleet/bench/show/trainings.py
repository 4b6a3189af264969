"""Build the training benchmark's tables, for the text and the web page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpufleet.bench.judge.training import better_than, by_host_and_recipe
from gpufleet.bench.runs import TRAINING, ToolRun, Training
from gpufleet.bench.verdicts import BenchmarkReport

HEADINGS = ("compile", "training", "MAE", "MSE", "R²")


class Row(NamedTuple):
    mode: str
    figures: tuple[str, ...]  # none for a mode that was skipped
    remark: str
    learns_worse: bool = False


class Table(NamedTuple):
    title: str
    rows: list[Row]


def tables(report: BenchmarkReport) -> Iterator[Table]:
    for (host, recipe), runs in by_host_and_recipe(run for run in report.runs if run.tool == TRAINING).items():
        modes = {str(run.test): run.training for run in runs if run.training}
        yield Table(f"Training on {host}: {recipe}; {runs[0].version}", [_row(run, modes) for run in runs])


def _row(run: ToolRun, modes: Mapping[str, Training]) -> Row:
    if not (training := run.training):
        return Row(str(run.test), (), f"skipped: {run.problem}")
    times = (f"{seconds:.2f} s" for seconds in (training.compile_s, training.training_s))
    scores = (f"{score:.3f}" for score in (training.mae, training.mse, training.r2))
    learns_worse = bool(better_than(training, modes))
    return Row(str(run.test), (*times, *scores), training.devices + "; learns worse" * learns_worse, learns_worse)
