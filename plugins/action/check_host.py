"""Find why a role could not work on a host. Register the `refusals` for the action refuse_unfit_hosts.

It takes the `packages` to be installed, the `oldest` version of any, `may_remove` and `versions` as the action packages
does, ports as the action firewall does, and `runs_gpufleet` if the host gets the command.
"""

from __future__ import annotations

from typing import Any

from gpufleet.system import fitness

from ..plugin_utils.action import FleetAction
from ..plugin_utils.firewall import firewall_request


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        reasons = self.call_on_host(fitness.refusals, {**arguments, **firewall_request(arguments, variables)})
        return {"refusals": reasons}
