"""Find the health service's port, unless `port` states it, and refuse one that is taken. Run it on the controller."""

from __future__ import annotations

from typing import Any

from gpufleet.controller import port

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        stated = str(arguments.get("port", ""))  # from -e or an INI file, it comes as text
        return dict(self.call_on_host(port.choose, {"port": int(stated) if stated.isdecimal() else stated or None}))
