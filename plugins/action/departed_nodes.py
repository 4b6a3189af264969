"""The addresses of nodes that are not among `hosts`, and that Slurm still has. Delegate it to the controller."""

from __future__ import annotations

from typing import Any

from gpufleet.base import names

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import names_of


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        staying = [name for host in arguments["hosts"] for name in names_of(variables["hostvars"][host]).own]
        return {"changed": False, "addresses": self.call_on_host(names.departed_nodes, {"names": staying})}
