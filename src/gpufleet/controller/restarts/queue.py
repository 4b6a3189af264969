"""Slurm's jobs as the restarts see them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gpufleet.controller.restarts.records import JobRecord
from gpufleet.jobs.comment import parse_comment
from gpufleet.jobs.events import RunKey
from gpufleet.slurm.queue import GpuSlot
from gpufleet.slurm.running import Job

REQUEUED = "REQUEUED"  # the state of a run that Slurm shows no longer, because the job waits for its next one
_AFTER_A_FAILURE = re.compile(r"(?:afterany|afternotok):([0-9_]+)[+(]")


@dataclass(frozen=True)
class Run:
    """A job with all its components. Only a heterogeneous job has several, and Slurm requeues them together."""

    parts: Sequence[Job]
    gpus: frozenset[GpuSlot] | None = None  # Slurm forgets them when the run ends
    first_hosts: Sequence[str] = ()  # while the job is COMPLETING, Slurm lists only the nodes that are not done
    has_successor: bool = False  # a job of the same owner starts when this run fails

    @property
    def job(self) -> Job:
        return self.parts[0]

    @property
    def key(self) -> RunKey:
        return RunKey.of(self.job)

    @cached_property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys([*self.first_hosts, *self.busy_hosts]))

    @property
    def busy_hosts(self) -> list[str]:
        return [host for part in self.parts for host in part.hosts]

    @property
    def asks_for_restarts(self) -> bool:
        return any(parse_comment(part.comment).restart for part in self.parts)

    @property
    def is_running(self) -> bool:
        return self.job.state in ("RUNNING", "SUSPENDED")

    @property
    def is_paused(self) -> bool:
        """A person or Slurm does not want it to run now."""
        return self.job.state in ("SUSPENDED", "STOPPED", "CONFIGURING")

    @property
    def is_completing(self) -> bool:
        return any(part.state == "COMPLETING" for part in self.parts)

    @property
    def has_failed(self) -> bool:
        """While it is COMPLETING, this is only likely: a cancelled job can have an exit code too."""
        return self.job.state == "FAILED" or (self.job.state == "COMPLETING" and self.job.exit_code != 0)

    def is_same_run(self, record: JobRecord) -> bool:
        return self.key == record.run and self.job.restarts == record.requeues

    def is_same_job(self, record: JobRecord) -> bool:
        """A new job with a reused id has not been requeued as often."""
        is_requeued = (self.job.id, self.job.uid) == (record.run.id, record.run.uid)
        return self.is_same_run(record) or (is_requeued and self.job.restarts > record.requeues)


def runs_of(jobs: Iterable[Job], before: Mapping[int, Run]) -> dict[int, Run]:
    """By the job's number. Each keeps what was known of the same run before."""
    parts = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.number):
        parts[job.leader or job.number].append(job)
    awaited = {wait for each in parts.values() for wait in _waits_of(each[0])}
    runs = {number: Run(each, has_successor=_is_awaited(each[0], awaited)) for number, each in parts.items()}
    for number in runs.keys() & before.keys():
        run, old = runs[number], before[number]
        if run.key == old.key:
            runs[number] = replace(run, gpus=old.gpus)
            if not run.is_running:
                runs[number] = replace(runs[number], first_hosts=old.hosts, has_successor=old.has_successor)
    return runs


def _waits_of(job: Job) -> Iterator[tuple[int, str, str]]:
    """Which of its owner's jobs it waits for, by id or by name."""
    if job.state == "PENDING":
        yield from ((job.uid, "id", awaited) for awaited in _AFTER_A_FAILURE.findall(job.dependency))
        if "singleton" in job.dependency:
            yield job.uid, "name", job.name


def _is_awaited(job: Job, waits: set[tuple[int, str, str]]) -> bool:
    """The other tasks of an array have the same name, and so keep a singleton waiting."""
    by_id = {(job.uid, "id", job.id), (job.uid, "id", str(job.number))}
    return not waits.isdisjoint(by_id) or ("_" not in job.id and (job.uid, "name", job.name) in waits)


def requeued_runs(runs: Mapping[int, Run], before: Mapping[int, Run], now: float) -> list[Run]:
    """The runs that have ended in a requeue since `before`, and whose job has not started again."""
    return [
        replace(old, parts=[replace(part, state=REQUEUED, ended_at=int(now)) for part in old.parts])
        for number, old in before.items()
        if old.is_running and (run := runs.get(number)) and run.job.uid == old.job.uid
        if run.job.restarts == old.job.restarts + 1 and run.job.state in ("COMPLETING", "PENDING")
    ]
