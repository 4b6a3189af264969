"""Open ports and trust networks on a host that runs firewalld."""

from __future__ import annotations

from typing import Any

from gpufleet.base import firewall

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(firewall.open_ports, arguments)
