"""Compare the modes of a training, and warn if one gives a worse model than another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpufleet.bench.runs import RunOutcome, ToolRun, Training
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status

CHECK = "training"
R2_MARGIN = 0.05  # dropout and rounding differ from mode to mode, and move R² by less


def judge_trainings(runs: Sequence[ToolRun]) -> Iterator[Finding]:
    if runs and all(run.outcome is RunOutcome.SKIPPED for run in runs):
        yield Finding(CHECK, Status.UNKNOWN, "Every mode was skipped, so nothing was measured")
    yield from _unseen_gpus(runs)
    for (host, _), alike in by_host_and_recipe(runs).items():
        yield from _learning(host, {str(run.test): run.training for run in alike if run.training})


def by_host_and_recipe(runs: Iterable[ToolRun]) -> dict[tuple[str, str], list[ToolRun]]:
    shown = (run for run in runs if run.outcome in (RunOutcome.PASS, RunOutcome.SKIPPED))
    return grouped(((run.hosts[0], run.variant), run) for run in shown)


def better_than(training: Training, modes: Mapping[str, Training]) -> list[str]:
    """Return the modes that made a clearly better model from the same data and first weights."""
    return [
        mode for mode, other in modes.items() if other.start == training.start and other.r2 > training.r2 + R2_MARGIN
    ]


def _unseen_gpus(runs: Sequence[ToolRun]) -> Iterator[Finding]:
    """If TensorFlow finds no GPU, it uses the CPU and only logs one line."""
    short = [run for run in runs if run.gpus_seen is not None and run.gpus_seen < run.ranks]
    by_counts = grouped(((run.gpus_seen, run.ranks), host) for run in short for host in run.hosts)
    for (seen, installed), hosts in by_counts.items():
        summary = (
            f"{fold(set(hosts))}: TensorFlow sees {seen or 'none'} of {counted(installed, 'GPU')}. "
            "Run `gpufleet check` there, and install tensorflow[and-cuda] or set benchmark_training_modules"
        )
        yield Finding(CHECK, Status.WARN, summary, Action.FIX_CONFIG)


def _learning(host: str, modes: Mapping[str, Training]) -> Iterator[Finding]:
    if len({training.start for training in modes.values()}) > 1:
        summary = f"{host}: the modes did not start from the same data and weights. Run them all with one TensorFlow"
        starts = tuple(f"{mode}: {training.start}" for mode, training in modes.items())
        yield Finding(CHECK, Status.UNKNOWN, summary, Action.FIX_CONFIG, starts)
    if modes and all(training.r2 <= 0 for training in modes.values()):
        summary = f"{host}: no mode predicts better than the mean does. Give it more rows or epochs"
        yield Finding(CHECK, Status.UNKNOWN, summary, Action.FIX_CONFIG, _evidence(modes, modes))
        return
    for mode, training in modes.items():
        if better := better_than(training, modes):
            slower = [other for other in better if modes[other].training_s > training.training_s]
            rival = max(slower or better, key=lambda other: modes[other].r2)
            speed = f"is {modes[rival].training_s / training.training_s:.2f} times as fast as {rival}, but learns worse"
            summary = (
                f"{host}: {mode} {speed if slower else f'learns worse than {rival}'}: "
                f"R² {training.r2:.2f} against {modes[rival].r2:.2f}. Try your own model in both before you use {mode}"
            )
            yield Finding(CHECK, Status.WARN, summary, Action.FIX_JOB, _evidence(modes, (mode, rival)))


def _evidence(modes: Mapping[str, Training], chosen: Iterable[str]) -> tuple[str, ...]:
    return tuple(
        f"{mode} on {modes[mode].devices}: {modes[mode].training_s:.2f} s, MSE {modes[mode].mse:.3f}, "
        f"R² {modes[mode].r2:.3f}"
        for mode in chosen
    )
