"""Write the metrics by which alerts name the jobs that a fault has hit, that hang or that were not restarted.

They all go into the private folder. They follow from the audit log, so a restart of the service does not change them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from gpufleet.common.grouping import grouped
from gpufleet.common.metrics import MetricsFile, gauge, private_folder
from gpufleet.common.service import ProblemLog, repeat_forever
from gpufleet.controller.metrics_paths import MetricsPaths
from gpufleet.controller.nodes.phases import NodePhase
from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.controller.recent_events import RecentEvents, as_run_event
from gpufleet.jobs.events import JobEvent, RunKey
from gpufleet.jobs.story import RunEvent, still_open
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.running import read_jobs

Runs = Mapping[RunKey, Sequence[RunEvent]]

_PAUSE_S = 3
_ASK_SLURM_S = 30
_MAX_SERIES = 200  # of each metric, which keeps the newest
_SHOWN_S = 3600  # trouble that is over is shown this long, so that its alert is sent
_DAY_S = 86400
_OUTCOMES = {
    JobEvent.WOULD_RESTART: "not restarted, because restarts are off",
    JobEvent.NOT_RESTARTED: "asked for a restart, and got none",
    JobEvent.REQUEUED: "is being restarted",
    JobEvent.RESTARTED: "runs again",
}
_LASTING = {JobEvent.HANG: JobEvent.HANG_ENDED, JobEvent.STRAGGLER: JobEvent.STRAGGLER_ENDED}


class JobMetrics:
    def __init__(self, metrics_dir: Path, read_events: Callable[[float], list[AuditEvent]]) -> None:
        self._folder = private_folder(metrics_dir)
        self._file = MetricsFile(MetricsPaths.of(metrics_dir).job_events)
        self._events = RecentEvents(read_events)
        self._over: set[RunKey] = set()
        self._asked_at = 0.0

    def run(self) -> NoReturn:
        repeat_forever(self.export, _PAUSE_S, ProblemLog("no metrics of the jobs' restarts and hangs"))

    def export(self, now: float) -> None:
        if not self._folder.is_dir():
            return
        events = self._events.until(now)
        runs = grouped((event.job, as_run_event(event, event.job.started_at)) for event in events if event.job)
        self._notice_ended_runs(runs, now)
        self._file.write([*of_hits(events, runs, now), *of_troubles(runs, self._over, now), *of_counts(runs, now)])

    def _notice_ended_runs(self, runs: Runs, now: float) -> None:
        """A hang has no end in the log if its job ended while the service was stopped."""
        self._over &= runs.keys()
        troubled = {run for run, events in runs.items() if run not in self._over and _lasting(events)}
        if troubled and abs(now - self._asked_at) >= _ASK_SLURM_S:
            self._asked_at = now
            with suppress(SlurmError):  # then no alert ends
                self._over |= troubled - {RunKey.of(job) for job in read_jobs() if not job.ended_at}


def of_hits(events: Sequence[AuditEvent], runs: Runs, now: float) -> Iterator[str]:
    """A node's next alert must not name old hits. So they go when it is back in service, or soon if it never left."""
    back_at = {event.node: event.at for event in events if event.phase is NodePhase.IN_SERVICE}
    phases = {event.node: event.phase for event in events if event.phase}
    hits = {
        (event.node, event.job.id): event.job
        for event in events
        if event.job and event.node and event.event == JobEvent.HIT.value and event.at >= back_at.get(event.node, 0)
        if now - event.at < _SHOWN_S or phases.get(event.node, NodePhase.IN_SERVICE) is not NodePhase.IN_SERVICE
    }
    labels = [{"slurm_node": node, **_labels(run, runs[run])} for (node, _), run in list(hits.items())[-_MAX_SERIES:]]
    meaning = "A job that the node's fault has hit, and what became of it"
    yield from gauge("job_hit_info", meaning, [(each, 1) for each in labels])


def of_troubles(runs: Runs, over: Collection[RunKey], now: float) -> Iterator[str]:
    found = []
    for run, events in runs.items():
        is_requeued = any(each.event is JobEvent.REQUEUED for each in events)
        recent = [each for each in events if now - each.at < _SHOWN_S]
        found += [(run, each) for each in recent if each.event is JobEvent.NOT_RESTARTED]
        if is_requeued and not any(each.event is JobEvent.HIT for each in events):
            found += [(run, each) for each in recent if each.event is JobEvent.HANG][-1:]
        elif not is_requeued and run not in over:
            found += [(run, each) for each in _lasting(events)]
    newest = {
        (run.id, run.user, each.event, each.slow_gpu): (run, each)
        for run, each in sorted(found, key=lambda pair: pair[1].at)
    }
    labels = [
        {"trouble": each.event.value, "blamed": each.node, "detail": each.text, **_labels(run, runs[run])}
        for run, each in list(newest.values())[-_MAX_SERIES:]
    ]
    meaning = "A job that hangs, has a straggler, or was not restarted"
    yield from gauge("job_trouble_info", meaning, [(each, 1) for each in labels])


def of_counts(runs: Runs, now: float) -> Iterator[str]:
    counts = Counter(each.event for events in runs.values() for each in events if now - each.at < _DAY_S)
    samples = [({"event": event.value}, counts[event]) for event in JobEvent if event not in _LASTING.values()]
    yield from gauge("job_events_last_day", "How often this has happened to jobs in 24 hours", samples)


def _lasting(events: Sequence[RunEvent]) -> list[RunEvent]:
    return [each for begins, ends in _LASTING.items() for each in still_open(events, begins, ends)]


def _labels(run: RunKey, events: Sequence[RunEvent]) -> dict[str, str]:
    outcome = next((_OUTCOMES[each.event] for each in reversed(events) if each.event in _OUTCOMES), "not restarted")
    return {"job_id": run.id, "user": run.user, "outcome": outcome}
