"""Make the cluster's lines for /etc/hosts. Nodes that have left the inventory keep theirs while Slurm has them."""

from __future__ import annotations

from typing import Any

from gpufleet.base import names

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import names_of


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        hosts = [names_of(variables["hostvars"][host]) for host in arguments["hosts"]]
        addresses = self.call_on_host(names.departed_nodes, {"names": [name for host in hosts for name in host.own]})
        departed = [names.Names(name, name, address=address) for name, address in addresses.items()]
        return {"lines": names.hosts_lines([*departed, *hosts]), "has_departed_nodes": bool(departed)}
