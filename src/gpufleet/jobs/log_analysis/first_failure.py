"""Find the process that failed first, as opposed to those that waited or were stopped. If unsure, name none."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.jobs.log_analysis.events import Death, Event
from gpufleet.jobs.log_analysis.line_origin import LineOrigin
from gpufleet.jobs.log_analysis.ranks import RankLocations, Ranks, is_one_host, waiting_rank
from gpufleet.jobs.log_rules import Kind

_MAX_NAMED = 4
_NOT_CAUSED_BY_A_PEER = (Death.CRASHED, Death.KILLED)
_REPORTED_WITHIN_S = 60  # a launcher reports a failed process within this time

UNNAMED_PROCESS = "A process"


class FirstFailure(NamedTuple):
    summary: str  # such as "Rank 12 on a017 failed first"
    evidence: Sequence[str]
    events: Sequence[Event] = ()


class WaitingProcesses:
    """The processes that timed out waiting for another, or lost their connection to it."""

    def __init__(self, events: Iterable[Event], ranks: Ranks) -> None:
        self.events = [event for event in events if event.kind is Kind.ECHO]
        self._earliest_s = min((event.seconds for event in self.events if event.seconds), default=None)
        self._since = {process: event.number for event in reversed(self.events) for process in _names(event)}
        self.ranks = {rank for rank in [*ranks.timeouts, *(waiting_rank(event.text) for event in self.events)] if rank}

    def include(self, event: Event) -> bool:
        """A rank that fails and then times out does not count as waiting."""
        if event.seconds and self._earliest_s and event.seconds > self._earliest_s + _REPORTED_WITHIN_S:
            return True
        if event.kind is Kind.DEATH and event.origin.rank in self.ranks:
            return True
        return any(self._since.get(process, event.number) < event.number for process in _names(event)[:1])

    def come_after(self, event: Event) -> bool:
        if not self.events:
            return True
        if event.seconds and self.events[0].seconds and self._earliest_s:
            return event.seconds < self._earliest_s
        return event.number < self.events[0].number


def failure_candidates(errors: Sequence[Event], deaths: Sequence[Event], waiting: WaitingProcesses) -> list[Event]:
    """`errors` are the processes' own errors. If they do not name a process, the launchers' reports may."""
    hosts_with_ranks = {death.origin.host for death in deaths if death.origin.rank and death.origin.host}
    deaths = [death for death in deaths if death.origin.rank or death.origin.host not in hosts_with_ranks]
    deaths = [death for death in deaths if not waiting.include(death)]
    if placed := [_with_its_death(error, deaths, waiting) for error in errors if error.origin.is_known]:
        signalled = [death for death in deaths if death.death in _NOT_CAUSED_BY_A_PEER]
        return placed + [death for death in signalled if all(_is_before(death, error) for error in placed)]
    # If there is an error and several nodes give times, the earliest time decides, not the order of the lines.
    timed_hosts = {death.origin.host for death in deaths if death.origin.rank and death.seconds}
    are_timed = bool(errors) and len(timed_hosts) > 1
    known = [death for death in deaths if death.origin.is_known]
    known = [death for death in known if death.death in _NOT_CAUSED_BY_A_PEER or are_timed or waiting.come_after(death)]
    early = [death for death in deaths if waiting.come_after(death)]
    unnamed = [death for death in early if death.death in _NOT_CAUSED_BY_A_PEER or not waiting.events]
    return _likeliest_causes(known or unnamed)


def _likeliest_causes(deaths: Sequence[Event]) -> list[Event]:
    """Launchers kill the other processes when one fails, and some list them by rank and not by time."""
    if crashed := [death for death in deaths if death.death is Death.CRASHED]:
        return crashed
    killed = [death for death in deaths if death.death is Death.KILLED]
    others = [death for death in deaths if death.death is not Death.KILLED]
    if not others or any(death.death is Death.ABORTED for death in others):
        return others or killed
    return [death for death in killed if _is_before(death, others[0])] or others


def first_to_fail(
    candidates: Sequence[Event], waiting: WaitingProcesses, locations: RankLocations
) -> FirstFailure | None:
    candidates = [event for event in candidates if event.origin.is_known]
    if not candidates or not all(is_one_host(event.origin.host or "?") for event in candidates):
        return None
    all_have_one_error = len({event.signature for event in candidates}) == 1 and not waiting.events
    if all(event.seconds for event in candidates) and not all_have_one_error:
        earliest_s = min(event.seconds or 0 for event in candidates)
        candidates = [event for event in candidates if event.seconds == earliest_s]
    origins = _distinct([event.origin for event in candidates])
    hosts = {origin.host for origin in origins}
    is_one_of_the_hosts = len(hosts) == 1 and "" not in hosts and (len(locations.hosts) > 1 or bool(waiting.events))
    if len(origins) > 1 and not is_one_of_the_hosts and (len(origins) > _MAX_NAMED or not waiting.events):
        return None
    others = waiting.ranks - {origin.rank for origin in origins}
    evidence = [f"{_numbered('rank', others)} only waited for it, or lost the connection"] if others else []
    is_first = others or len(locations.hosts) > 1 or any(not event.origin.rank for event in waiting.events)
    return FirstFailure(f"{_describe_processes(origins)} failed{' first' if is_first else ''}", evidence, candidates)


def waited_for(waiting: WaitingProcesses, ranks: Ranks, locations: RankLocations) -> FirstFailure | None:
    """The ranks that the others waited for, in a log where no process has an error of its own."""
    named = next((event.groups["missing"] for event in waiting.events if "missing" in event.groups), "")
    missing, why = (re.findall(r"\d+", named), "") if named else ranks.late_ranks()
    if not missing:
        return None
    origins = [locations.completed(LineOrigin(rank)) for rank in missing]
    return FirstFailure(f"{_describe_processes(origins)} kept the others waiting", [why])


def _with_its_death(error: Event, deaths: Sequence[Event], waiting: WaitingProcesses) -> Event:
    """Add the time, rank and host from the launcher's report to an error that lacks them."""
    origin = error.origin
    if origin.rank:
        own = [death for death in deaths if death.origin.rank == origin.rank]
    else:
        own = [death for death in deaths if death.origin.rank and death.origin.host == origin.host != ""]
    if len(own) == 1 or (own and origin.rank):
        origin = origin._replace(rank=own[0].origin.rank)
        return replace(error, origin=origin, seconds=error.seconds or own[-1].seconds)
    exits = [death for death in deaths if death.origin.host and waiting.come_after(death)]
    if not origin.host and not origin.task and len(exits) == 1 and not exits[0].origin.rank:
        return replace(error, origin=origin._replace(host=exits[0].origin.host))
    return error


def _is_before(one: Event, other: Event) -> bool:
    return one.seconds < other.seconds if one.seconds and other.seconds else one.number < other.number


def _names(event: Event) -> list[tuple[str, str]]:
    """The names of the process that wrote the line, the most exact first."""
    origin = event.origin
    rank = waiting_rank(event.text) if event.kind is Kind.ECHO else ""
    names = {"rank": origin.rank or rank, "process": origin.pid and origin.host + origin.pid, "task": origin.task}
    return [(kind, name) for kind, name in names.items() if name]


def _distinct(origins: Sequence[LineOrigin]) -> list[LineOrigin]:
    """Leave out each origin that only repeats a part of another."""
    ranked = {origin.rank: origin for origin in sorted(origins, key=lambda origin: origin.host) if origin.rank}
    hosts, tasks = {each.host for each in ranked.values()} - {""}, {each.task for each in ranked.values()} - {""}
    unranked = {origin._replace(pid="") for origin in origins if not origin.rank}
    rest = [origin for origin in unranked if origin.host not in hosts and origin.task not in tasks]
    hosts_with_tasks = {origin.host for origin in rest if origin.task}
    return [*ranked.values(), *sorted(origin for origin in rest if origin.task or origin.host not in hosts_with_tasks)]


def _describe_processes(origins: Sequence[LineOrigin]) -> str:
    """Such as "Ranks 8-15 on a017"."""
    hosts = fold(origin.host for origin in origins if origin.host)
    if all(origin.rank for origin in origins):
        processes = _numbered("Rank", {origin.rank for origin in origins})
    elif all(origin.task for origin in origins):
        processes = _numbered("Task", {origin.task for origin in origins})
    else:
        processes = UNNAMED_PROCESS if len(origins) == 1 else "Processes"
    return f"{processes} on {hosts}" if all(origin.host for origin in origins) else processes


def _numbered(noun: str, numbers: set[str]) -> str:
    spans = fold(numbers).strip("[]") if all(map(str.isdecimal, numbers)) else ",".join(sorted(numbers))
    return f"{noun}{'' if spans.isdecimal() else 's'} {spans if len(spans) < 100 else spans[:100] + '...'}"
