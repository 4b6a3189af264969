"""Add up the time that the nodes spend in each power state, within a window of time."""

from __future__ import annotations

from collections.abc import Sequence
from math import fsum

from gpufleet.admin.replay.nodes import Cluster, Nodes, Policy
from gpufleet.admin.replay.policy_result import PolicyResult, States, slowdown
from gpufleet.admin.replay.workload import TraceJob


class StateTimer:
    def __init__(self, nodes: Nodes, since_s: float, until_s: float) -> None:
        """The window begins at an event, so no step crosses its start."""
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
