"""Find why a role would fail on a host, for the action refuse_unfit_hosts."""

from __future__ import annotations

from typing import Any

from gpufleet.system import fitness

from ..plugin_utils.action import FleetAction
from ..plugin_utils.firewall import firewall_request


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        reasons = self.call_on_host(fitness.refusals, {**arguments, **firewall_request(arguments, variables)})
        return {"refusals": reasons}
