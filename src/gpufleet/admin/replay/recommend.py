"""Choose a timeout on the first 80% of the jobs, and test it on the rest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import ceil, inf
from typing import NamedTuple

from gpufleet.admin.replay.nodes import Cluster, Policy
from gpufleet.admin.replay.policy_result import PolicyResult
from gpufleet.admin.replay.simulate import simulate
from gpufleet.admin.replay.workload import TraceJob

DEFAULT_ENERGY_WEIGHT = 0.5
CHOOSING_PERCENT = 80

_AT_ONCE = Policy(idle_timeout_s=0)
_DEADLINE_IN_BOOTS = 2  # Slurm sets a node down after ResumeTimeout, and some boots are slow
_DEADLINE_IN_SHUTDOWNS = 1.5  # the suspend program cuts the power after three quarters of SuspendTimeout
_LEAST_RESUME_S, _LEAST_SUSPEND_S = 60, 30  # Slurm's defaults


class Trial(NamedTuple):
    chosen: PolicyResult
    always_on: PolicyResult


class Weighting(NamedTuple):
    """Energy and slowdown each count as a share of their worst case, so the score does not depend on --timeouts."""

    energy_weight: float
    slowdown_at_once: float  # if idle nodes were switched off without any timeout

    def gain(self, trial: Trial) -> float:
        """Return the score compared with always on. Rounding errors and a lucky order of jobs earn no points."""
        chosen, always_on = trial
        saved = (always_on.energy_j - chosen.energy_j) / max(always_on.wasted_energy_j, 1)
        slowed = max(chosen.mean_slowdown - always_on.mean_slowdown, 0) / self.slowdown_at_once
        return round(self.energy_weight * saved - (1 - self.energy_weight) * slowed, 9)

    def best(self, candidates: Sequence[Trial]) -> Trial:
        """If scores are equal, prefer always on, and then the longest timeout."""
        return max(candidates, key=lambda trial: (self.gain(trial), trial.chosen.policy.idle_timeout_s or inf))


class WeightRange(NamedTuple):
    """The weights of energy, in hundredths, at which a policy wins."""

    lowest: float
    highest: float
    policy: Policy


class Recommendation(NamedTuple):
    weighting: Weighting
    chosen_on: Trial
    reported_on: Trial
    weight_ranges: list[WeightRange]

    @property
    def policy(self) -> Policy:
        return self.chosen_on.chosen.policy

    @property
    def holds(self) -> bool:
        """Whether the choice is at least as good as always on for the last jobs, which were not used to choose it."""
        return self.weighting.gain(self.reported_on) >= 0

    @property
    def inventory(self) -> dict[str, bool | int]:
        timeout_s, keep_awake = self.policy
        if timeout_s is None:
            return {"slurm_power_saving": False}
        power = self.chosen_on.chosen.power
        return {
            "slurm_power_saving": True,
            "slurm_power_idle_seconds": ceil(timeout_s),
            "slurm_power_keep_awake": keep_awake,
            "slurm_power_resume_seconds": max(ceil(_DEADLINE_IN_BOOTS * power.boot_seconds), _LEAST_RESUME_S),
            "slurm_power_suspend_seconds": max(ceil(_DEADLINE_IN_SHUTDOWNS * power.shutdown_seconds), _LEAST_SUSPEND_S),
        }


def recommend(
    jobs: Sequence[TraceJob], cluster: Cluster, policies: Sequence[Policy], energy_weight: float
) -> Recommendation | None:
    """The first policy must be always on. Return None if the jobs cannot be split in time.

    Both parts are measured on a cluster in use. If they were replayed separately, the first would end on an empty
    cluster and the last would begin on one. With jobs that run for weeks, both would show false savings.
    """
    split = len(jobs) * CHOOSING_PERCENT // 100
    split_s = jobs[split].arrival_s
    if split_s == jobs[0].arrival_s:
        return None
    at_once, *earlier = (simulate(jobs[:split], cluster, policy, until_s=split_s) for policy in (_AT_ONCE, *policies))
    candidates = [Trial(result, earlier[0]) for result in earlier]
    weighting = Weighting(energy_weight, at_once.mean_slowdown)
    best = weighting.best(candidates)
    later = {policy: simulate(jobs, cluster, policy, first=split) for policy in {best.chosen.policy, policies[0]}}
    reported_on = Trial(later[best.chosen.policy], later[policies[0]])
    return Recommendation(weighting, best, reported_on, _weight_ranges(candidates, weighting))


def _weight_ranges(candidates: Sequence[Trial], weighting: Weighting) -> list[WeightRange]:
    weights = [percent / 100 for percent in range(101)]
    runs = groupby(weights, lambda weight: weighting._replace(energy_weight=weight).best(candidates).chosen.policy)
    return [WeightRange(run[0], run[-1], policy) for policy, each in runs if (run := list(each))]
