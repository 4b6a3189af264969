"""Run jobs through the scheduler and the nodes, from one event to the next."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from heapq import heappop, heappush
from math import fsum, inf

from gpufleet.admin.replay.nodes import Cluster, Nodes, Policy
from gpufleet.admin.replay.policy_result import PolicyResult, States, slowdown
from gpufleet.admin.replay.scheduler import Allocation, Scheduler
from gpufleet.admin.replay.workload import TraceJob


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
