"""Make the finding about errors that no rule knows. It quotes the few most useful lines."""

from __future__ import annotations

from collections.abc import Sequence

from gpufleet.findings import Finding, unknown
from gpufleet.jobs.log_analysis.events import Death, Event
from gpufleet.jobs.log_analysis.first_failure import FirstFailure
from gpufleet.jobs.log_analysis.signs import Kind
from gpufleet.jobs.log_analysis.tracebacks import TRACEBACK

_MAX_QUOTED = 3
_COMPLAINT_WITHIN_LINES = 10
_BEST_TO_QUOTE = (Kind.ERROR, Kind.DEATH, Kind.ECHO, Kind.COMPLAINT, Kind.STOP)
_ADVICE = {
    Death.KILLED: "SIGKILL usually means that host memory ran out: compare sacct's MaxRSS with --mem",
    Death.CRASHED: "run it with PYTHONFAULTHANDLER=1 to see where. If it always fails on the same node, tell an admin",
}


def about_unexplained(events: Sequence[Event], failure: FirstFailure | None, source: str) -> Finding | None:
    if not events:
        return None
    quoted = _to_quote(events, {event.number for event in failure.events} if failure else set())
    first = quoted[0]
    if first.kind in (Kind.ERROR, Kind.COMPLAINT):
        summary = f"{failure.summary}, with" if failure else "The log has"
        summary += " an error that gpufleet does not recognise"
    else:
        unnamed = "A process died" if first.kind is Kind.DEATH else "A process was stopped or lost its connection"
        summary = f"{failure.summary if failure else unnamed}, and the log does not say why"
    lines = [source + event.text for event in quoted]
    advice = next((f"change: {_ADVICE[event.death]}" for event in quoted if event.death in _ADVICE), "")
    evidence = [lines[0], first.traceback.own_frame, *lines[1:], *(failure.evidence if failure else ()), advice]
    return unknown("unexplained", summary, *evidence)


def _to_quote(events: Sequence[Event], failure_lines: set[int]) -> list[Event]:
    def order(event: Event) -> tuple[int, bool, bool]:
        return _BEST_TO_QUOTE.index(event.kind), event.number not in failure_lines, not event.is_final

    ordered = sorted(events, key=order)
    distinct: dict[str, Event] = {}
    for event in ordered:
        if event.kind is ordered[0].kind or event.number in failure_lines:
            distinct.setdefault(event.sign.name if event.kind is Kind.DEATH else event.signature, event)
    last_complaint = _last_complaint(events) if ordered[0].kind is Kind.DEATH else []
    return [*last_complaint, *distinct.values()][:_MAX_QUOTED]


def _last_complaint(events: Sequence[Event]) -> list[Event]:
    """A complaint just before the first process dies probably gives the reason."""
    end = next(event.number for event in events if event.kind is Kind.DEATH)
    complaints = [event for event in events if event.kind is Kind.COMPLAINT and TRACEBACK not in event.text]
    return [event for event in complaints if end - _COMPLAINT_WITHIN_LINES <= event.number < end][-1:]
