"""Compute the energy, waits and slowdown of one replay under one policy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import ceil, fsum
from statistics import fmean
from typing import NamedTuple

from gpufleet.admin.replay.nodes import Policy
from gpufleet.hardware import Power

SHORTEST_RUN_S = 10  # a shorter job counts as this long in the slowdown, or very short jobs would dominate it


class States(NamedTuple):
    """A figure for each state of a node."""

    computing: float
    idle: float
    switching_off: float
    asleep: float
    switching_on: float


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
