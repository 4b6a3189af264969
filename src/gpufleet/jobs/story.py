"""Tell each run of a job, from Slurm's records and from what gpufleet-controller has logged about it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpufleet.findings import one_line
from gpufleet.jobs.events import JobEvent
from gpufleet.slurm.runs import JobRun

HOW_TO_ASK = "#SBATCH --comment=gpufleet:restart"

_NOTICED_WITHIN_S = 600  # gpufleet-controller logs a restart this soon after the next run has started
_HEADINGS = {
    JobEvent.HIT: "fault",
    JobEvent.WOULD_RESTART: "would be restarted",
    JobEvent.NOT_RESTARTED: "not restarted",
    JobEvent.REQUEUED: "requeued",
    JobEvent.RESTARTED: "restarted",
    JobEvent.HANG: "hang",
    JobEvent.HANG_ENDED: "end of the hang",
    JobEvent.STRAGGLER: "slow GPU",
    JobEvent.STRAGGLER_ENDED: "end of the slow GPU",
}


@dataclass(frozen=True)
class RunEvent:
    event: JobEvent
    run_started_at: int
    at: float
    node: str = ""  # the one to blame
    detail: str = ""

    @property
    def slow_gpu(self) -> str:
        """Like a1/3/, or a1/ for all of the node's. Empty for an event that is not about a straggler."""
        if self.event not in (JobEvent.STRAGGLER, JobEvent.STRAGGLER_ENDED):
            return ""
        return "".join(f"{part}/" for part in (self.node, *re.findall(r"GPU ([0-9]+)", self.detail)[:1]))

    @property
    def text(self) -> str:
        place = f" on {self.node}" if self.node and self.node not in self.detail else ""
        is_trouble = self.event in (JobEvent.HIT, JobEvent.HANG, JobEvent.STRAGGLER)
        return one_line(f"{_HEADINGS[self.event]}{place if is_trouble else ''}: {self.detail}".removesuffix(": "))


@dataclass(frozen=True)
class RunStory:
    number: int  # the first run is 1
    run: JobRun
    events: Sequence[RunEvent]
    next_started_at: int  # 0 if no run has followed

    def first(self, *kinds: JobEvent) -> RunEvent | None:
        return next((each for each in self.events if each.event in kinds), None)

    @property
    def hangs(self) -> list[RunEvent]:
        return self._lasting(JobEvent.HANG, JobEvent.HANG_ENDED)

    @property
    def stragglers(self) -> list[RunEvent]:
        return self._lasting(JobEvent.STRAGGLER, JobEvent.STRAGGLER_ENDED)

    @property
    def ended_by(self) -> RunEvent | None:
        """A job may outlive a fault or a hang, so they count only if the run has ended badly."""
        if not self.run.ended_at or self.run.state == "COMPLETED":
            return None
        return self.first(JobEvent.HIT) or next(iter(self.hangs), None)

    @property
    def restart_s(self) -> int | None:
        """From the end of this run, or from the fault or hang if that was noticed earlier, to the next run."""
        if not self.next_started_at or not self.run.ended_at:
            return None
        cause = self.ended_by if self.first(JobEvent.REQUEUED) else None
        return max(0, round(self.next_started_at - min(self.run.ended_at, cause.at if cause else self.run.ended_at)))

    def to_json(self) -> dict[str, Any]:
        return {
            "run": self.number,
            **{key: getattr(self.run, key) for key in ("state", "exit_code", "started_at", "ended_at", "nodes")},
            "ended_by": self.ended_by and self.ended_by.text,
            "restart_s": self.restart_s,
            "events": [
                {"event": each.event.value, "at": each.at, "node": each.node or None, "detail": each.detail}
                for each in self.events
            ],
        }

    def _lasting(self, begins: JobEvent, ends: JobEvent) -> list[RunEvent]:
        """Those that last until now, or lasted until the run was stopped."""
        requeue = self.first(JobEvent.REQUEUED)
        stopped_at = min(self.run.ended_at or float("inf"), requeue.at if requeue else float("inf"))
        return still_open([each for each in self.events if each.event is begins or each.at < stopped_at], begins, ends)


def still_open(events: Sequence[RunEvent], begins: JobEvent, ends: JobEvent) -> list[RunEvent]:
    """Of one run's events. A run has one hang at a time, but may have several slow GPUs."""
    found: dict[str, RunEvent] = {}
    for each in events:
        if each.event is begins:
            found[each.slow_gpu] = each
        elif each.event is ends:
            found = {gpu: event for gpu, event in found.items() if not gpu.startswith(each.slow_gpu)}
    return list(found.values())


def stories_of(runs: Sequence[JobRun], events: Sequence[RunEvent], first_number: int = 1) -> list[RunStory]:
    """`runs` have all started. The oldest comes first."""
    next_starts = [*(run.started_at for run in runs[1:]), 0]
    return [
        RunStory(number, _as_it_ended(run), [each for each in events if each.run_started_at == run.started_at], start)
        for number, (run, start) in enumerate(zip(runs, next_starts), first_number)
    ]


def forgotten_runs(runs: Sequence[JobRun], events: Sequence[RunEvent]) -> list[JobRun]:
    """The runs before `runs` that only the events show: without accounting, Slurm keeps just the current one.

    Slurm reuses job ids, so each must lead to the run after it, and Slurm must have counted that restart.
    """
    found: list[JobRun] = []
    following = runs[0]
    requeues = {each.run_started_at: each for each in events if each.event is JobEvent.REQUEUED}
    restarted_at = {each.run_started_at: each.at for each in events if each.event is JobEvent.RESTARTED}
    for started_at in sorted(requeues, reverse=True):
        if following.started_at and started_at >= following.started_at:
            continue
        if started_at in restarted_at:
            leads_to_it = abs(restarted_at[started_at] - following.started_at) < _NOTICED_WITHIN_S
        else:
            leads_to_it = not found  # its restart is not over, or not logged yet
        if not leads_to_it or len(found) + len(runs) > (runs[-1].restarts or 0):
            break
        ended_at = int(requeues[started_at].at)
        following = replace(runs[0], state="REQUEUED", exit_code="", nodes="", started_at=started_at, ended_at=ended_at)
        found.insert(0, following)
    return found


def _as_it_ended(run: JobRun) -> JobRun:
    """When a job that has FAILED is requeued, Slurm rewrites that run's state and end, but not its script's step."""
    script = next((step for step in run.steps or () if step.id == "batch"), None)
    if run.state != "REQUEUED" or not script or script.state != "FAILED":
        return run
    # A script may also fail because the requeue has stopped it. Then it ends later, and the run has no exit code.
    if script.ended_at < run.ended_at or (script.ended_at, script.exit_code) == (run.ended_at, run.exit_code):
        return replace(run, state=script.state, ended_at=script.ended_at, exit_code=script.exit_code)
    return run
