"""Find the host's module tool, and refuse it if it is not the one that `name` asks for. It changes nothing."""

from __future__ import annotations

from typing import Any

from gpufleet.modulefiles import finding

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return dict(self.call_on_host(finding.plan, {**arguments, "host": variables["inventory_hostname"]}))
