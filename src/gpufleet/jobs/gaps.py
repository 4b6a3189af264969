"""List the data that is missing about a job, so that nobody reads a lack of findings as good news."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.jobs.facts import Facts
from gpufleet.jobs.history import KEPT_DAYS
from gpufleet.jobs.judge.words import duration
from gpufleet.jobs.log_files import Logs

_TOLERATED = 0.1  # this part of a job's time may be missing, for restarts of the services


class Gap(NamedTuple):
    text: str
    is_serious: bool = True  # then the job cannot be called healthy


def gaps(facts: Facts, logs: Logs) -> Iterator[Gap]:
    for problem in logs.problems:
        yield Gap(f"The log: {problem} Give the log with --log FILE.")
    for error in logs.uncertain_errors:
        yield Gap(
            f"The log: it does not show where this run begins, so this error may be from another run: {error[:160]}. "
            f"Give only this run's lines, for example: tail -n 200 FILE | gpufleet job {facts.run.id} --log -"
        )
    if not logs.files and not logs.problems:
        yield Gap("The log: Slurm writes none for a job with no script. Give any saved output with --log FILE.", False)
    if facts.run.is_batch and facts.script is None:
        yield Gap("The script: Slurm has not kept it.", False)
    if facts.run.steps is None:
        yield Gap("The job's steps: Slurm's accounting has no record of the job.", False)
    if facts.history_problem:
        yield Gap(f"The samples and the nodes' health: {facts.history_problem}")
    else:
        yield from health_gaps(facts)
        yield from _sample_gaps(facts)


def health_gaps(facts: Facts) -> Iterator[Gap]:
    if unwatched := {name: node.unwatched_s for name, node in facts.nodes.items() if node.unwatched_s}:
        longest_s = max(unwatched.values())
        is_old = facts.now - facts.run.started_at > KEPT_DAYS * 86400
        why = f"it is kept for {KEPT_DAYS} days" if is_old else "the health checks sent no report, or no clear result"
        text = f"The health of {fold(unwatched)} for {duration(longest_s)} of the job: {why}."
        yield Gap(text, longest_s > _TOLERATED * facts.elapsed_s)


def _sample_gaps(facts: Facts) -> Iterator[Gap]:
    usages = [node.usage for node in facts.nodes.values()]
    samples = max((usage.gpus_seen if facts.run.gpus else usage.samples for usage in usages), default=0)
    what = "Samples of the GPUs and the processes"
    if samples < 2 and facts.elapsed_s < 3 * facts.interval_s:
        yield Gap(
            f"{what}: one is taken every {facts.interval_s} s, and the job ran only long enough for {samples}.", False
        )
    elif samples < 2:
        yield Gap(f"{what}: the nodes sent {samples} in {duration(facts.elapsed_s)}.")
    elif facts.mixes_runs:
        yield Gap(f"{what}: they include earlier runs of the job, so its use of the GPUs is not checked.", False)
    elif strays := [name for name, node in facts.nodes.items() if node.had_strays]:
        yield Gap(f"{what}: on {fold(strays)}, a process outside Slurm used a GPU. The job may have started it.", False)
