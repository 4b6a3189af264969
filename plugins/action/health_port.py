"""Choose the port of gpufleet-controller, and refuse one that another program uses."""

from __future__ import annotations

from typing import Any

from gpufleet.controller import port

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        templars = self.templar_of_target(), self._templar  # the controller's value comes first
        values = (templar.template(templar.available_variables.get("health_service_port")) for templar in templars)
        stated = next((str(value) for value in values if value is not None), "")
        return dict(self.call_on_host(port.choose, {"port": int(stated) if stated.isdecimal() else stated or None}))
