"""Run the FUNCTION that the task's file in plugins/modules/ names, or the one of its FUNCTIONS that `step` names.

meta/runtime.yml sends those tasks here.
"""

from __future__ import annotations

from typing import Any

from gpufleet.errors import UserError

from ..plugin_utils.action import FleetAction
from ..plugin_utils.specs import task_module


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        module = task_module(self._task.action)
        function = getattr(module, "FUNCTIONS", {}).get(arguments.get("step")) or getattr(module, "FUNCTION", None)
        if function is None:
            raise UserError(f"{self._task.action} names no function to run. See ansible-doc gpufleet.cluster.host_step")
        return self.change_host(function, arguments)
