"""Run jobs through the scheduler and the nodes, from one event to the next."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from heapq import heappop, heappush
from math import inf

from gpufleet.admin.replay.nodes import Cluster, Nodes, Policy
from gpufleet.admin.replay.policy_result import PolicyResult
from gpufleet.admin.replay.scheduler import Allocation, Scheduler
from gpufleet.admin.replay.state_timer import StateTimer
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
    timer = StateTimer(nodes, jobs[first].arrival_s, until_s)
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
