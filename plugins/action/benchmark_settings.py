"""Write the benchmark's settings on the controller, for the schedule and for `gpufleet benchmark`."""

from __future__ import annotations

from typing import Any

from gpufleet.bench.campaign.install import install

from ..plugin_utils.action import FleetAction
from ..plugin_utils.benchmark_variables import read_variables


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        site, settings = read_variables(variables, self._templar.template)
        return self.change_host(install, {"settings": settings.to_json(), "schedule": site["benchmark_schedule"]})
