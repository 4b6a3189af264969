"""Record on the controller where the cluster's state is, and move the state if that has changed."""

from __future__ import annotations

from typing import Any

from gpufleet.controller.move_state import set_folders

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(set_folders, arguments)
