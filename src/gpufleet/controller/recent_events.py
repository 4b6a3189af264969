"""Follow the audit log, for the threads that tell people about jobs."""

from __future__ import annotations

from collections.abc import Callable

from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.jobs.events import JobEvent
from gpufleet.jobs.story import RunEvent

_KEPT_S = 30 * 86400
_OVERLAP_S = 3600  # an event is logged a little after its time, and the clock may be set back


class RecentEvents:
    """`read` gives the events since a time. Only the first call reads more than the end of the log."""

    def __init__(self, read: Callable[[float], list[AuditEvent]]) -> None:
        self._read = read
        self._events: dict[AuditEvent, None] = {}
        self._read_at = 0.0

    def until(self, now: float) -> list[AuditEvent]:
        """Those of the last 30 days, in the order of the log."""
        self._events.update(dict.fromkeys(self._read(max(now - _KEPT_S, min(self._read_at, now) - _OVERLAP_S))))
        self._read_at = now
        while self._events and (oldest := next(iter(self._events))).at < now - _KEPT_S:
            del self._events[oldest]
        return list(self._events)


def as_run_event(event: AuditEvent, run_started_at: int) -> RunEvent:
    return RunEvent(JobEvent(event.event), run_started_at, event.at, event.node, event.detail)
