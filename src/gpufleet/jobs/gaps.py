"""What could not be looked at, so that silence is not taken for an all-clear."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.jobs.facts import Facts
from gpufleet.jobs.history import KEPT_DAYS
from gpufleet.jobs.judge.words import duration
from gpufleet.jobs.log_files import Logs

_TOLERATED = 0.1  # of a job's time, for restarts of the services


class Gap(NamedTuple):
    text: str
    is_serious: bool = True  # with it, the job cannot be called sound


def gaps(facts: Facts, logs: Logs) -> Iterator[Gap]:
    for problem in logs.problems:
        yield Gap(f"The log: {problem} Name it with --log FILE.")
    for error in logs.uncertain_errors:
        yield Gap(
            f"The log: it does not show where this run begins, so this may be another run's: {error[:160]}. "
            f"Give this run's lines alone, as in: tail -n 200 FILE | gpufleet job {facts.run.id} --log -"
        )
    if not logs.files and not logs.problems:
        yield Gap(
            "The log: this job has no script, so Slurm wrote none. If you saved its output, name it with --log FILE.",
            False,
        )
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
        why = f"it is kept for {KEPT_DAYS} days" if is_old else "the checks did not report, or could not tell"
        text = f"The health of {fold(unwatched)} for {duration(longest_s)} of the job: {why}."
        yield Gap(text, longest_s > _TOLERATED * facts.elapsed_s)


def _sample_gaps(facts: Facts) -> Iterator[Gap]:
    usages = [node.usage for node in facts.nodes.values()]
    samples = max((usage.gpus_seen if facts.run.gpus else usage.samples for usage in usages), default=0)
    what = "Samples of the GPUs and the processes"
    if samples < 2 and facts.elapsed_s < 3 * facts.interval_s:
        yield Gap(f"{what}: one is taken every {facts.interval_s} s, and the job has had {samples}.", False)
    elif samples < 2:
        yield Gap(f"{what}: the nodes sent {samples} in {duration(facts.elapsed_s)}.")
    elif facts.mixes_runs:
        yield Gap(f"{what}: those of the job's earlier runs are mixed in, so its use of the GPUs is not judged.", False)
    elif strays := [name for name, node in facts.nodes.items() if node.had_strays]:
        yield Gap(
            f"{what}: on {fold(strays)}, a GPU worked for a process outside Slurm, which may be the job's.", False
        )
