"""Write the history of GPU-hours. The other threads only leave notes here, so no disk or database delays them."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from gpufleet.common.service import ProblemLog, repeat_forever
from gpufleet.controller.nodes.phases import NodePhase
from gpufleet.controller.nodes.reasons import NEW_NODE, cause_in
from gpufleet.controller.nodes.records import FAULT_EVENTS, AuditEvent, FaultOrigin
from gpufleet.controller.slurm_exporter import NodeSnapshot
from gpufleet.jobs.events import JobEvent
from gpufleet.jobs.usage import Sample
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm import allocations
from gpufleet.slurm.nodes import Node, without_job
from gpufleet.slurm.power_state import PowerState
from gpufleet.summary.records import DAY_S, HOUR_S, Condition, Event, EventKind, NodeState
from gpufleet.summary.store.database import FILE_NAME
from gpufleet.summary.store.write import KEPT_DAYS, LONGEST_PAUSE_S, HistoryWriter, UseSample

_JOBS_PAUSE_S = 60
_SHORTEST_PAUSE_S = 1
_FRESH_S = 5
_LATE_S = 600  # how late slurmdbd and the audit log may get a record, also after an outage
_LONGEST_CATCH_UP_S = 7 * DAY_S
_MAX_WAITING_SAMPLES = 500_000
_CLOSED = frozenset({"NOT_RESPONDING", "INVALID_REG", "MAINTENANCE", "REBOOT_ISSUED"})
_OF_JOBS = {
    JobEvent.HIT.value: EventKind.HIT,
    JobEvent.HANG.value: EventKind.HANG,
    JobEvent.HANG_ENDED.value: EventKind.HANG_ENDED,
}


class Recorder:
    """`read_events` gives the audit log's events since a time."""

    def __init__(self, settings: ServiceSettings, read_events: Callable[[float], list[AuditEvent]]) -> None:
        self.path = Path(settings.state_dir, FILE_NAME)
        self._writer, self._queue = HistoryWriter(self.path), allocations.QueueReader()
        self._settings, self._read_events = settings, read_events
        self._problems = ProblemLog("the nodes' hours are not recorded"), ProblemLog("the jobs' hours are not recorded")
        self._snapshot: tuple[NodeSnapshot, float] | None = None
        self._has_snapshot, self._jobs_are_wanted = threading.Event(), threading.Event()
        self._jobs_are_read = threading.Condition()
        self._samples: deque[UseSample] = deque(maxlen=_MAX_WAITING_SAMPLES)
        self._sampled_at: dict[str, float] = {}
        self._readings: deque[int] = deque()  # the times of the last ones that succeeded
        self._tried_at = self._events_read_at = 0.0

    @property
    def problem(self) -> str:
        return next((log.problem for log in self._problems if log.problem), "")

    def note_nodes(self, snapshot: NodeSnapshot, now: float) -> None:
        self._snapshot = snapshot, now
        self._has_snapshot.set()

    def note_samples(self, node: str, samples: Iterable[Sample], has_strays: bool, now: float) -> None:
        """A GPU process outside any job may be a job's, started through Docker or ssh. That job is not called idle."""
        seconds = now - self._sampled_at.get(node, 0)
        if not 0 <= seconds <= self._settings.longest_pause_s:
            seconds = self._settings.interval_s
        self._sampled_at[node] = now
        for job, usage, _ in samples:
            if usage.gpus_seen and (usage.gpus or not has_strays):
                self._samples.append(UseSample(job, now, seconds, sum(gpu.busy for gpu in usage.gpus.values())))

    def catch_up(self, timeout_s: float) -> None:
        """Have the jobs read now, unless that has just happened."""
        if abs((asked_at := time.time()) - self._tried_at) > _FRESH_S:
            with self._jobs_are_read:
                self._jobs_are_wanted.set()
                self._jobs_are_read.wait_for(lambda: self._tried_at >= asked_at, timeout_s)

    def keep_recording_nodes(self) -> NoReturn:
        repeat_forever(self._await_and_record_nodes, _SHORTEST_PAUSE_S, self._problems[0])

    def keep_recording_jobs(self) -> NoReturn:
        self._jobs_are_wanted.set()
        repeat_forever(self._await_and_record_jobs, _SHORTEST_PAUSE_S, self._problems[1])

    def record_nodes(self, snapshot: NodeSnapshot, now: float) -> None:
        nodes = (node for node in snapshot.nodes if node.state != "FUTURE")
        self._writer.add_nodes({node.name: _condition(node, snapshot.power.get(node.name)) for node in nodes}, int(now))

    def record_events(self, now: float) -> None:
        """The first time, that takes in the audit log's last 400 days."""
        since = self._events_read_at or self._writer.newest_event_at() or now - KEPT_DAYS * DAY_S
        events = self._read_events(min(since, now) - _LATE_S)
        self._writer.add_events(event for logged in events for event in events_in(logged))
        self._events_read_at = now

    def record_jobs(self, now: int) -> None:
        last = self._writer.jobs_read_until() or now
        if allocations.are_gpus_accounted():
            since = max(min(last, now, *self._readings) - _LATE_S, now - _LONGEST_CATCH_UP_S)
            runs = allocations.read_accounted(since, now)
        else:
            since, runs = now - LONGEST_PAUSE_S, self._queue.read(now)
        self._writer.add_runs(runs, since, now)
        self._note_reading(last, now)
        waiting = [self._samples.popleft() for _ in range(len(self._samples))]
        unmatched = self._writer.add_samples(waiting)
        self._samples.extend(sample for sample in unmatched if sample.at >= self._readings[0] - _JOBS_PAUSE_S)
        if now // HOUR_S != last // HOUR_S:
            self._writer.add_marks(now)

    def _note_reading(self, last: int, now: int) -> None:
        """After an outage, slurmctld needs minutes to hand its records over. So ten readings cover that whole time."""
        if not self._readings:
            self._readings.append(last)
        if now - self._readings[-1] >= _JOBS_PAUSE_S or now < self._readings[-1]:
            self._readings.append(now)
        if len(self._readings) > _LATE_S // _JOBS_PAUSE_S:
            self._readings.popleft()

    def _await_and_record_nodes(self, _: float) -> None:
        self._has_snapshot.wait()
        self._has_snapshot.clear()
        if self._snapshot:
            self.record_nodes(*self._snapshot)

    def _await_and_record_jobs(self, _: float) -> None:
        self._jobs_are_wanted.wait(_JOBS_PAUSE_S - _SHORTEST_PAUSE_S)
        self._jobs_are_wanted.clear()
        now = time.time()
        try:
            if now // HOUR_S != self._tried_at // HOUR_S:
                self._writer.prune(int(now))
            try:
                self.record_events(now)
            finally:  # a damaged audit log must not stop the rest
                self.record_jobs(int(now))
        finally:
            with self._jobs_are_read:
                self._tried_at = now
                self._jobs_are_read.notify_all()


def _condition(node: Node, power: PowerState | None) -> Condition:
    """A reservation for maintenance counts as out of service. Load tests run in one."""
    if node.is_out_of_service or node.flags & _CLOSED or node.state == "UNKNOWN":
        why = "a reservation for maintenance or a test" if "MAINTENANCE" in node.flags else node.full_state
        return Condition(NodeState.OUT_OF_SERVICE, node.gpus, cause_in(node.reason)[:200] or why)
    return Condition(NodeState.ASLEEP if power and power.is_silent_on_purpose else NodeState.IN_SERVICE, node.gpus)


def events_in(logged: AuditEvent) -> Iterator[Event]:
    at, name, node = logged.at, logged.event, logged.node
    cause = without_job(cause_in(logged.detail))
    if job := logged.job:
        if name in _OF_JOBS:
            cause = cause.partition(". The run failed at ")[0] if name == JobEvent.HIT.value else ""
            yield Event(at, _OF_JOBS[name], node, cause, 0, "", job.id, job.number, job.uid, job.user, job.started_at)
        return
    if (name in FAULT_EVENTS and cause != NEW_NODE.summary) or (name == "taken-out" and _is_fault(logged.detail)):
        origin = logged.origin or FaultOrigin(0, "")
        yield Event(at, EventKind.FAULT, node, cause, origin.logged_at, origin.gpu_serial)
    if name in ("drain", "taken-out", "resume-lost"):
        yield Event(at, EventKind.OUT, node)
    elif name in ("resume", "resumed-by-other", "back-in-service", "drain-cancelled"):
        yield Event(at, EventKind.BACK if logged.phase is not NodePhase.EXTERNAL else EventKind.OUT, node)
    elif name == "left" or (name == "taken-over" and not logged.phase):  # gpufleet 0.1.0 logged no return after that
        yield Event(at, EventKind.LEFT, node)
    elif name == "new-hardware":
        yield Event(at, EventKind.NEW_HARDWARE, node)


def _is_fault(reason: str) -> bool:
    """A person's drain may be for anything, so only a program's counts."""
    return reason.startswith(("gpufleet: ", "NHC:")) or Node("", "DOWN", reason=reason).is_taken_out_by_slurm
