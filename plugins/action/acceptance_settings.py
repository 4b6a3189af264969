"""Write the settings of `gpufleet accept` on the controller."""

from __future__ import annotations

from typing import Any

from gpufleet.bench.acceptance.settings import install
from gpufleet.common.convert import to_json

from ..plugin_utils.action import FleetAction
from ..plugin_utils.benchmark_variables import read_acceptance_variables


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = read_acceptance_variables(variables, self._templar.template)
        return self.change_host(install, {"settings": to_json(settings)})
