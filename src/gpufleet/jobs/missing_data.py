"""List the data that is missing about a job, so that nobody reads a lack of findings as good news."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.common.units import duration
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.history import KEPT_DAYS
from gpufleet.jobs.log_files import Logs

_TOLERATED = 0.1  # this part of a job's time may be missing, for restarts of the services


class MissingData(NamedTuple):
    text: str
    is_serious: bool = True  # then the job cannot be called healthy


def missing_data(facts: JobFacts, logs: Logs) -> Iterator[MissingData]:
    for problem in logs.problems:
        yield MissingData(f"The log: {problem} Give the log with --log FILE.")
    for error in logs.uncertain_errors:
        yield MissingData(
            f"The log: it does not show where this run begins, so this error may be from another run: {error[:160]}. "
            f"Give only this run's lines, for example: tail -n 200 FILE | gpufleet job {facts.run.id} --log -",
            not _is_past(facts),
        )
    if not logs.files and not logs.problems:
        yield MissingData(
            "The log: Slurm writes none for a job with no script. Give any saved output with --log FILE.", False
        )
    if facts.run.is_batch and facts.script is None:
        yield MissingData("The script: Slurm has not kept it.", False)
    if facts.run.steps is None:
        yield MissingData("The job's steps: Slurm's accounting has no record of the job.", False)
    if facts.events_problem:
        yield MissingData(f"The job's hangs and restarts: {facts.events_problem}")
    if facts.history_problem:
        yield MissingData(f"The samples and the nodes' health: {facts.history_problem}")
    else:
        yield from missing_health(facts)
        yield from _missing_samples(facts)


def _is_past(facts: JobFacts) -> bool:
    """Whether an error in the log is to be expected from an earlier run, while the last one is going well."""
    was_hurt = any(story.ended_by for story in facts.stories[:-1])
    return facts.has_recovered or (was_hurt and facts.run.state == "RUNNING")


def missing_health(facts: JobFacts) -> Iterator[MissingData]:
    if unwatched := {name: node.unwatched_s for name, node in facts.nodes.items() if node.unwatched_s}:
        longest_s = max(unwatched.values())
        is_old = facts.now - facts.run.started_at > KEPT_DAYS * 86400
        why = f"it is kept for {KEPT_DAYS} days" if is_old else "the health checks sent no report, or no clear result"
        text = f"The health of {fold(unwatched)} for {duration(longest_s)} of the job: {why}."
        yield MissingData(text, longest_s > _TOLERATED * facts.elapsed_s)


def _missing_samples(facts: JobFacts) -> Iterator[MissingData]:
    usages = [node.usage for node in facts.nodes.values()]
    samples = max((usage.gpus_seen if facts.run.gpus else usage.samples for usage in usages), default=0)
    what = "Samples of the GPUs and the processes"
    if samples < 2 and facts.elapsed_s < 3 * facts.interval_s:
        yield MissingData(
            f"{what}: one is taken every {facts.interval_s} s, and the job ran only long enough for {samples}.", False
        )
    elif samples < 2:
        yield MissingData(f"{what}: the nodes sent {samples} in {duration(facts.elapsed_s)}.")
    elif facts.mixes_runs:
        yield MissingData(
            f"{what}: they include earlier runs of the job, so its use of the GPUs is not checked.", False
        )
    elif strays := [name for name, node in facts.nodes.items() if node.had_strays]:
        yield MissingData(
            f"{what}: on {fold(strays)}, a process outside Slurm used a GPU. The job may have started it.", False
        )
