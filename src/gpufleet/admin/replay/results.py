"""Replay a workload under every policy, and collect the results, the recommendation and the notes."""

from __future__ import annotations

from typing import NamedTuple

from gpufleet.admin.replay.node_power import NodePower
from gpufleet.admin.replay.nodes import Cluster, Policy
from gpufleet.admin.replay.policy_result import PolicyResult
from gpufleet.admin.replay.recommend import Recommendation, recommend
from gpufleet.admin.replay.simulate import simulate
from gpufleet.admin.replay.workload import Workload

_FEW_JOBS = 100


class ReplayResults(NamedTuple):
    workload: Workload
    node_power: NodePower
    policy_results: list[PolicyResult]  # always on, and then by rising timeout
    recommendation: Recommendation | None

    @classmethod
    def of(cls, workload: Workload, power: NodePower, policies: list[Policy], energy_weight: float) -> ReplayResults:
        cluster = Cluster(workload.nodes, workload.slots, power.power)

        policy_results = [simulate(workload.jobs, cluster, policy) for policy in policies]
        return cls(workload, power, policy_results, recommend(workload.jobs, cluster, policies, energy_weight))

    @property
    def always_on(self) -> PolicyResult:
        return self.policy_results[0]

    def is_recommended(self, result: PolicyResult) -> bool:
        return self.recommendation is not None and self.recommendation.policy == result.policy

    @property
    def inventory(self) -> dict[str, bool | int]:
        """Empty without the site's own figures: the defaults would give a GPU node the settings of a small CPU node."""
        return self.recommendation.inventory if self.recommendation and not self.node_power.unmeasured else {}

    @property
    def notes(self) -> list[str]:
        """The assumptions that were made, and warnings about the result."""
        notes, power = list(self.workload.notes), self.node_power.power
        if defaults := self.node_power.defaults:
            which = "All watts and times" if len(defaults) == len(self.node_power.origins) else ", ".join(defaults)
            notes.append(f"{which}: these are the defaults, for a small CPU node. Measure your own nodes.")
        if not power.asleep_watts <= power.idle_watts <= power.computing_watts:
            notes.append("The watts do not rise from asleep through idle to computing. Are they mixed up?")
        if self.recommendation is None:
            notes.append("No timeout is recommended: the trace is too short to choose on one part and test on another.")
        elif len(self.recommendation.reported_on.chosen.waits_s) < _FEW_JOBS:
            notes.append(f"The recommendation was tested on fewer than {_FEW_JOBS} jobs. Export a longer period.")
        if self.recommendation and not self.recommendation.holds:
            notes.append("On the last jobs, always on would have been better than the recommended timeout.")
        return notes
