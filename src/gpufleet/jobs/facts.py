"""Hold the facts that gpufleet-controller has about a job, and sends to `gpufleet job`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpufleet.findings import Finding
from gpufleet.jobs.events import JobEvent
from gpufleet.jobs.story import RunEvent, RunStory, stories_of
from gpufleet.jobs.usage import Usage
from gpufleet.slurm.runs import JobRun, ResourcesPerGpu


@dataclass(frozen=True)
class Fault:
    finding: Finding
    noticed_at: float


@dataclass(frozen=True)
class NodeFacts:
    usage: Usage = field(default_factory=Usage)
    faults: Sequence[Fault] = ()
    unwatched_s: int = 0  # for this much of the job's time, the node's health is not known
    had_strays: bool = False  # a process outside any job used a GPU
    may_hold_earlier_runs: bool = False  # some samples may be from before this run


@dataclass(frozen=True)
class JobFacts:
    run: JobRun  # the last run that started, or the pending one
    now: float
    interval_s: int = 60  # between two samples
    script: str | None = None
    share: ResourcesPerGpu | None = None
    nodes: Mapping[str, NodeFacts] = field(default_factory=dict)
    earlier_runs: Sequence[JobRun] = ()
    history_problem: str = ""
    events: Sequence[RunEvent] = ()
    events_problem: str = ""
    runs_left_out: int = 0  # before `earlier_runs`
    waits_for_next_run: bool = False
    restarts_are_on: bool = False

    @property
    def stories(self) -> list[RunStory]:
        runs = [*self.earlier_runs, self.run] if self.run.started_at else []
        return stories_of(runs, self.events, self.runs_left_out + 1)

    @property
    def has_recovered(self) -> bool:
        """Whether the job has completed after a fault or a hang in an earlier run."""
        was_hurt = any(story.first(JobEvent.HIT, JobEvent.REQUEUED) for story in self.stories[:-1])
        return was_hurt and self.run.state == "COMPLETED"

    @property
    def end(self) -> float:
        return self.run.ended_at or self.now

    @property
    def elapsed_s(self) -> float:
        return self.end - self.run.started_at

    @property
    def mixes_runs(self) -> bool:
        return bool(self.earlier_runs) and any(node.may_hold_earlier_runs for node in self.nodes.values())
