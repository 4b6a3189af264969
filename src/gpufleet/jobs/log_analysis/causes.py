"""Sort a run's events into errors that a rule knows, their consequences, and unexplained errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

from gpufleet.findings import Action
from gpufleet.jobs.log_analysis.events import Death, Event
from gpufleet.jobs.log_analysis.first_failure import WaitingProcesses, failure_candidates
from gpufleet.jobs.log_analysis.line_origin import LineOrigin
from gpufleet.jobs.log_analysis.scanner import Scanner
from gpufleet.jobs.log_rules import Kind, load_log_rules, load_signs

_MAX_RANKS_PER_NODE = 16
_ONE_MESSAGE_LINES = 150  # TensorFlow lists a graph's frames between an error's name and its cause


class Causes:
    def __init__(self, scanner: Scanner) -> None:
        self._progress, self._shows_training = scanner.last[Kind.PROGRESS], scanner.shows_training
        events = scanner.events
        self.locations = scanner.ranks.locations([*(event.origin for event in events), *_neighbours(events)])
        stop = next((event.number for event in events if event.kind is Kind.STOP), None)
        events = [self._in_context(event, stop) for event in events]
        self.waiting = WaitingProcesses(events, scanner.ranks)
        known = [event for event in events if event.rule]
        stops = _first_and_last_per_rule(known, Kind.STOP)
        explanations = [*_first_and_last_per_rule(known, Kind.ERROR), *stops]
        rest = self._not_explained_by(explanations, [event for event in events if not event.rule])
        errors = [event for event in (*known, *rest) if self._is_own_error(event)]
        deaths = self._not_explained_by(stops, [event for event in events if event.kind is Kind.DEATH])
        self.candidates = failure_candidates(errors, deaths, self.waiting)
        self.causes = [*errors, *self.candidates]
        self.has_cause = bool(self.causes)
        advised, rest = self._by_last_resort(rest)
        self.known = [event for event in (*known, *advised) if not self._is_consequence(event, stops)]
        self.consequences = [event for event in known if self._is_consequence(event, stops)]
        # If the log shows no cause, the timeout is the finding, and the other errors are its consequences.
        self.unexplained = [] if any(event.kind is Kind.ECHO for event in self.known) else rest

    def _in_context(self, event: Event, first_stop: int | None) -> Event:
        """A kill after a stop is part of the stop. An error after which training continued is only a warning."""
        kind = event.kind
        if event.groups.get("how") == "Killed" and first_stop and first_stop < event.number:
            kind = Kind.STOP
        elif event.rule and kind is Kind.ERROR and event.number < self._progress and not event.traceback.is_uncaught:
            kind = Kind.WARNING
        return replace(event, kind=kind, origin=self.locations.completed(event.origin))

    def _not_explained_by(self, known: Sequence[Event], events: Sequence[Event]) -> list[Event]:
        return [event for event in events if not any(self._explains(each, event) for each in known)]

    def _by_last_resort(self, events: Sequence[Event]) -> tuple[list[Event], list[Event]]:
        """Return the events that a `last_resort` rule knows, and the rest. Such a rule explains no other error."""
        events = [self._with_advice(event) for event in events]
        advised = [event for event in events if event.rule]
        errors = [event for event in events if event.kind is Kind.ERROR and not event.rule]
        others = self._not_explained_by(advised[-1:], [event for event in events if event.kind is not Kind.ERROR])
        return advised, sorted([*errors, *others], key=lambda event: event.number)

    def _with_advice(self, event: Event) -> Event:
        """An error that the program may have caught gets a rule only if that rule's action is `none`."""
        if event.kind is not Kind.ERROR or self.waiting.include(event):
            return event
        advised = _with_last_resort(event)
        blames = advised.rule and advised.rule.action is not Action.NONE
        return event if blames and self._may_be_caught(event) else advised

    def _is_own_error(self, event: Event) -> bool:
        if event.kind is not Kind.ERROR:
            return False
        return bool(event.rule) or not (self.waiting.include(event) or self._may_be_caught(event))

    def _explains(self, known: Event, event: Event) -> bool:
        if event.kind in (Kind.ECHO, Kind.STOP):
            return True
        if known.number < self._progress <= event.number:  # it may be output that was flushed late, or a new start
            return event.death in (Death.EXITED, Death.ABORTED)
        if event.kind is Kind.COMPLAINT or (event.number < known.number and self._may_be_caught(event)):
            return True
        if known.kind is Kind.STOP:
            return event.number > known.number and (event.kind is Kind.DEATH or _is_vague(event))
        return event.kind is Kind.DEATH or _is_vague(event) or _are_one_error(known, event)

    def _may_be_caught(self, event: Event) -> bool:
        """A log with no training lines, such as standard error alone, does not show whether the job continued."""
        return not event.is_final and not self._shows_training

    def _is_consequence(self, event: Event, stops: Sequence[Event]) -> bool:
        is_stopped = any(self._progress <= stop.number < event.number for stop in stops)
        return event.kind is Kind.ECHO and (self.has_cause or is_stopped)


def _with_last_resort(error: Event) -> Event:
    for rule in (rule for rule in load_log_rules().values() if rule.sign.last_resort):
        for pattern in rule.sign.patterns:
            if match := pattern.regex.search(error.text):
                return replace(error, rule=rule, groups=match.groupdict(""))
    return error


def _neighbours(events: Sequence[Event]) -> list[LineOrigin]:
    """Find the hosts of unlisted ranks from torchrun's local ranks, assuming equally many ranks on each node."""
    listed = [(event.origin, int(event.groups["local"])) for event in events if "local" in event.groups]
    firsts = {origin.host: int(origin.rank) - local for origin, local in listed if origin.rank.isdecimal()}
    least = max((local for _, local in listed), default=0) + 1
    size = next((size for size in range(least, _MAX_RANKS_PER_NODE + 1) if gcd(*firsts.values()) % size == 0), 0)
    return [LineOrigin(str(rank), host=host) for host, first in firsts.items() for rank in range(first, first + size)]


def _first_and_last_per_rule(known: Sequence[Event], kind: Kind) -> list[Event]:
    events = [event for event in known if event.kind is kind]
    last = {event.sign: event for event in events}
    first = {event.sign: event for event in reversed(events)}
    return [*first.values(), *last.values()]


def _is_vague(event: Event) -> bool:
    return any(pattern.regex.search(event.text) for sign in load_signs()[Kind.VAGUE] for pattern in sign.patterns)


def _are_one_error(known: Event, event: Event) -> bool:
    """True if one was raised while the other was handled, or if the known line is part of the error's message."""
    if abs(known.number - event.number) > _ONE_MESSAGE_LINES:
        return False
    if event.number > known.number:
        return event.traceback.is_chained
    is_below_its_name = event.text.endswith(":") and not known.traceback.is_uncaught
    return known.traceback.is_chained or is_below_its_name
