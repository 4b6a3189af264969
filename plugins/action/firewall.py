"""Where firewalld or ufw runs, open `ports` to the groups in `clients`, and `public_ports` to anyone."""

from __future__ import annotations

from typing import Any

from gpufleet.system.firewall.host import open_ports

from ..plugin_utils.action import FleetAction
from ..plugin_utils.firewall import firewall_request


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        request = firewall_request(arguments, variables)
        return self.change_host(open_ports, request) if request["openings"] or request["trust"] else {}
