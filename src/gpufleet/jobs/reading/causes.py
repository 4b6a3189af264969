"""Sort a run's events into what a rule knows, what follows from that, and what is left unexplained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpufleet.jobs.reading.culprit import Victims, suspects_among
from gpufleet.jobs.reading.events import Death, Event
from gpufleet.jobs.reading.scanner import Scanner
from gpufleet.jobs.reading.signs import Kind, load_signs

_ONE_MESSAGE_LINES = 150  # TensorFlow lists a graph's frames between an error's name and its cause


class Causes:
    def __init__(self, scanner: Scanner) -> None:
        self._progress, self._shows_training = scanner.last[Kind.PROGRESS], scanner.shows_training
        events = scanner.events
        self.places = scanner.ranks.places(event.origin for event in events)
        stop = next((event.number for event in events if event.kind is Kind.STOP), None)
        events = [self._in_its_place(event, stop) for event in events]
        self.victims = Victims(events, scanner.ranks)
        self.known = [event for event in events if event.rule]
        enders = _ends_of_each_rule([event for event in self.known if event.kind in (Kind.ERROR, Kind.STOP)])
        stops = [event for event in enders if event.kind is Kind.STOP]
        rest = [event for event in events if not event.rule and not any(self._explains(e, event) for e in enders)]
        errors = [event for event in self.known if event.kind is Kind.ERROR]
        errors += [event for event in rest if event.kind is Kind.ERROR and not self.victims.include(event)]
        errors = [event for event in errors if event.rule or event.is_final or self._shows_training]
        deaths = [e for e in events if e.kind is Kind.DEATH and not any(self._explains(stop, e) for stop in stops)]
        self.suspects = suspects_among(errors, deaths, self.victims)
        self.has_cause = bool(errors or self.suspects)
        self.known = [event for event in self.known if not self._only_follows(event, stops)]
        if not self.has_cause and any(event.kind is Kind.ECHO for event in self.known):
            rest = [event for event in rest if self._outlasts_echoes(event)]
        self.unexplained = rest

    def _in_its_place(self, event: Event, first_stop: int | None) -> Event:
        """Slurm kills what it has told to stop. And an error that the job has trained past has ended nothing."""
        kind = event.kind
        if event.groups.get("how") == "Killed" and first_stop and first_stop < event.number:
            kind = Kind.STOP
        elif event.rule and kind is Kind.ERROR and event.number < self._progress and not event.traceback.is_uncaught:
            kind = Kind.WARNING
        return replace(event, kind=kind, origin=self.places.completed(event.origin))

    def _explains(self, known: Event, event: Event) -> bool:
        if event.kind in (Kind.ECHO, Kind.STOP):
            return True
        if known.number < self._progress <= event.number:  # it may be output that was flushed late, or a new start
            return event.death in (Death.EXITED, Death.ABORTED)
        if event.kind is Kind.COMPLAINT or (event.number < known.number and self._may_be_caught(event)):
            return True
        if known.kind is Kind.STOP:
            return event.number > known.number
        return event.kind is Kind.DEATH or _is_vague(event) or _are_one_error(known, event)

    def _may_be_caught(self, event: Event) -> bool:
        """Standard error alone does not show whether the job went on."""
        return not event.is_final and not self._shows_training

    def _only_follows(self, event: Event, stops: Sequence[Event]) -> bool:
        is_stopped = any(self._progress <= stop.number < event.number for stop in stops)
        return event.kind is Kind.ECHO and (self.has_cause or is_stopped)

    def _outlasts_echoes(self, event: Event) -> bool:
        """With no cause in sight, the timeout itself is the finding, and the deaths are its result."""
        return event.kind is Kind.ERROR and not self.victims.include(event) and not self._may_be_caught(event)


def _ends_of_each_rule(events: Sequence[Event]) -> list[Event]:
    last = {event.sign: event for event in events}
    first = {event.sign: event for event in reversed(events)}
    return [*first.values(), *last.values()]


def _is_vague(event: Event) -> bool:
    return any(pattern.regex.search(event.text) for sign in load_signs()[Kind.VAGUE] for pattern in sign.patterns)


def _are_one_error(known: Event, event: Event) -> bool:
    """One was raised while the other was handled, or the known line is further down in the error's message."""
    if abs(known.number - event.number) > _ONE_MESSAGE_LINES:
        return False
    if event.number > known.number:
        return event.traceback.is_chained
    is_below_its_name = event.text.endswith(":") and not known.traceback.is_uncaught
    return known.traceback.is_chained or is_below_its_name
