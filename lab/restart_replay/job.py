"""Where a job's time goes, when the outages of its nodes are known. All times are in minutes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from restart_replay.assumptions import Assumptions

DAY = 24 * 60


class Outage(NamedTuple):
    start: float
    end: float
    node: int
    is_seen: bool = True  # gpufleet knows it for a hard fault


@dataclass
class Account:
    """The minutes add up to the whole time."""

    productive: float = 0
    saving: float = 0
    redone: float = 0
    starting: float = 0
    waiting_for_restart: float = 0
    waiting_for_nodes: float = 0
    interruptions: int = 0
    capped: int = 0  # restarts that a cap left to a person


def follow_job(
    outages: Sequence[Outage], end: float, given: Assumptions, restarts: bool, others: Sequence[float], morning: float
) -> Account:
    """`outages` are those of the job's nodes and its spares, in order. Other jobs restart at the times in `others`.

    People start work at `morning`, and at that time on every day.
    """
    account, now = Account(), 0.0
    nodes: list[int] = []
    ours: list[float] = []  # the restarts by gpufleet
    submitted = 0.0
    while now < end:
        start, healthy = _enough_nodes(outages, now, given)
        account.waiting_for_nodes += min(start, end) - now
        if start >= end:
            break
        nodes = sorted(healthy, key=lambda node: node not in nodes)[: given.job_nodes]
        fault = next((outage for outage in outages if start < outage.start < end and outage.node in nodes), None)
        _add_run(account, (fault.start if fault else end) - start, given, is_interrupted=bool(fault))
        if not fault:
            break
        account.interruptions += 1
        is_wanted = restarts and fault.is_seen
        if is_wanted and _caps_have_room(fault.start, submitted, ours, others, given):
            ours.append(fault.start)
            now = fault.start + given.restart_minutes
        else:
            account.capped += is_wanted
            now = submitted = _person_acts_at(fault.start, morning, given)  # as a new job, which has had no restart
        account.waiting_for_restart += min(now, end) - fault.start
    return account


def _enough_nodes(outages: Sequence[Outage], now: float, given: Assumptions) -> tuple[float, list[int]]:
    """The first moment from now on when the job fits, and the nodes that are healthy then."""
    while True:
        current = [outage for outage in outages if outage.start <= now < outage.end]
        healthy = set(range(given.job_nodes + given.spares)) - {outage.node for outage in current}
        if len(healthy) >= given.job_nodes:
            return now, sorted(healthy)
        now = min(outage.end for outage in current)


def _add_run(account: Account, minutes: float, given: Assumptions, is_interrupted: bool) -> None:
    """A run starts up, and then works and saves in turn. Work counts once it is saved, or when the trace ends."""
    starting = min(minutes, given.startup_minutes)
    saves, rest = divmod(minutes - starting, given.checkpoint_minutes + given.save_minutes)
    unsaved = min(rest, given.checkpoint_minutes)
    account.starting += starting
    account.saving += saves * given.save_minutes + rest - unsaved
    account.productive += saves * given.checkpoint_minutes + (0 if is_interrupted else unsaved)
    account.redone += unsaved if is_interrupted else 0


def _caps_have_room(
    now: float, submitted: float, ours: Sequence[float], others: Sequence[float], given: Assumptions
) -> bool:
    def count(times: Sequence[float], since: float) -> int:
        return bisect_right(times, now) - bisect_right(times, since)

    of_job = count(ours, max(submitted, now - DAY))
    of_cluster = count(ours, now - 60) + count(others, now - 60)
    return of_job < given.job_cap and of_cluster < given.cluster_cap


def _person_acts_at(fault: float, morning: float, given: Assumptions) -> float:
    """A fault of the night waits no longer than one that comes at the start of the next day."""
    since_morning = (fault - morning) % DAY
    if since_morning < given.day_hours * 60:
        return fault + given.day_delay_minutes
    return fault + min(given.night_delay_minutes, DAY - since_morning + given.day_delay_minutes)
