"""Run jobs through the scheduler and the nodes under one policy, and compute the energy, waits and slowdown."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from math import ceil, fsum, inf
from statistics import fmean
from typing import NamedTuple

from gpufleet.admin.replay.nodes import Cluster, Nodes, Policy
from gpufleet.admin.replay.scheduler import Allocation, Scheduler
from gpufleet.admin.replay.workload import TraceJob
from gpufleet.hardware import Power

SHORTEST_RUN_S = 10  # a shorter job counts as this long in the slowdown, or very short jobs would dominate it


class States(NamedTuple):
    """A figure for each state of a node."""

    computing: float
    idle: float
    switching_off: float
    asleep: float
    switching_on: float


STATE_NAMES = [name.replace("_", " ") for name in States._fields]


@dataclass(frozen=True)
class PolicyResult:
    policy: Policy
    power: Power
    duration_s: float
    node_seconds: States
    switches_on: int
    switches_off: int
    waits_s: list[float]  # of each job, in order of arrival
    mean_slowdown: float

    @property
    def shares(self) -> States:
        total_s = fsum(self.node_seconds) or 1
        return States(*(seconds / total_s for seconds in self.node_seconds))

    @property
    def joules(self) -> States:
        power = self.power
        watts = power.computing_watts, power.idle_watts, power.shutdown_watts, power.asleep_watts, power.boot_watts
        return States(*(seconds * each for seconds, each in zip(self.node_seconds, watts)))

    @property
    def energy_j(self) -> float:
        return fsum(self.joules)

    @property
    def wasted_energy_j(self) -> float:
        """What nodes drew while neither computing nor asleep."""
        return self.joules.idle + self.joules.switching_off + self.joules.switching_on

    @property
    def switches(self) -> int:
        return self.switches_on + self.switches_off

    @property
    def mean_wait_s(self) -> float:
        return fmean(self.waits_s)

    @cached_property
    def p95_wait_s(self) -> float:
        return sorted(self.waits_s)[ceil(len(self.waits_s) * 95 / 100) - 1]

    def saving(self, always_on: PolicyResult) -> float:
        """Return the share of energy saved. It is negative if booting and waiting cost more than sleeping saves."""
        return 1 - self.energy_j / always_on.energy_j if always_on.energy_j else 0


def slowdown(wait_s: float, run_s: float) -> float:
    return max(1, (wait_s + run_s) / max(run_s, SHORTEST_RUN_S))


def simulate(
    jobs: Sequence[TraceJob], cluster: Cluster, policy: Policy, first: int = 0, until_s: float = inf
) -> PolicyResult:
    """Replay `jobs`, which are in order of arrival and each fit the cluster. The cluster starts awake and idle.

    The result covers the jobs from number `first` on, and the time from its arrival to `until_s` or the last end. At
    the same instant, jobs end first, then jobs start, and then idle timeouts expire.
    """
    now = jobs[0].arrival_s
    nodes = Nodes(cluster, policy, now)
    scheduler = Scheduler(jobs, nodes)
    timer = _StateTimer(nodes, jobs[first].arrival_s, until_s)
    arrivals = [*(job.arrival_s for job in jobs), inf]
    starts = [0.0] * len(jobs)
    ends: list[tuple[float, Allocation]] = []
    arrived, unfinished = 0, len(jobs)

    while True:
        has_more_room = nodes.finish_switching(now)
        while ends and ends[0][0] <= now:
            scheduler.finish(heappop(ends)[1], now)
            unfinished, has_more_room = unfinished - 1, True
        if not unfinished and (now >= until_s or until_s == inf):
            timer.advance(now, now)
            return timer.result(cluster, policy, jobs, starts, first)

        if arrivals[arrived] <= now or scheduler.may_start_more(has_more_room):
            new = range(arrived, arrived := bisect_right(arrivals, now, arrived))
            for allocation in scheduler.schedule(new, now):
                starts[allocation.number] = allocation.start
                heappush(ends, (allocation.start + jobs[allocation.number].run_s, allocation))
        next_end = ends[0][0] if ends else inf
        if next_end <= now or (nodes.switch_off_overdue(now) and scheduler.is_holding_back):
            continue  # either changes what the scheduler may do in this instant
        timer.advance(now, now := min(arrivals[arrived], next_end, nodes.next_change()))


class _StateTimer:
    """Adds up the time that the nodes spend in each power state. Its window of time must begin at an event."""

    def __init__(self, nodes: Nodes, since_s: float, until_s: float) -> None:
        self._nodes = nodes
        self._since_s, self._reached_s, self._until_s = since_s, since_s, until_s
        self._awake_s = self._switching_off_s = self._asleep_s = self._switching_on_s = 0.0
        self._switches_before = self._switches = (0, 0)

    def advance(self, now: float, then: float) -> None:
        nodes = self._nodes
        if now < self._since_s:
            self._switches_before = nodes.switches_on, nodes.switches_off
        elif now <= self._until_s:
            self._switches = nodes.switches_on, nodes.switches_off
            self._reached_s = then if then < self._until_s else self._until_s
            step = self._reached_s - now
            self._awake_s += step * nodes.awake.bit_count()
            self._switching_off_s += step * nodes.switching_off.bit_count()
            self._asleep_s += step * nodes.asleep.bit_count()
            self._switching_on_s += step * nodes.switching_on.bit_count()

    def result(
        self, cluster: Cluster, policy: Policy, jobs: Sequence[TraceJob], starts: Sequence[float], first: int
    ) -> PolicyResult:
        computing_s = fsum(map(self._slot_seconds, jobs, starts)) / cluster.slots
        idle_s = max(self._awake_s - computing_s, 0)  # rounding errors could make it negative
        waits_s = [start - job.arrival_s for job, start in zip(jobs[first:], starts[first:])]
        return PolicyResult(
            policy,
            cluster.power,
            duration_s=self._reached_s - self._since_s,
            node_seconds=States(computing_s, idle_s, self._switching_off_s, self._asleep_s, self._switching_on_s),
            switches_on=self._switches[0] - self._switches_before[0],
            switches_off=self._switches[1] - self._switches_before[1],
            waits_s=waits_s,
            mean_slowdown=fsum(map(slowdown, waits_s, (job.run_s for job in jobs[first:]))) / len(waits_s),
        )

    def _slot_seconds(self, job: TraceJob, start: float) -> float:
        within_s = min(start + job.run_s, self._reached_s) - max(start, self._since_s)
        return within_s * job.shape.nodes * job.shape.slots if within_s > 0 else 0
