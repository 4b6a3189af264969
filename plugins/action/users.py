"""Make all of a host's users and groups in one round trip."""

from __future__ import annotations

from typing import Any

from gpufleet.base import users

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(users.apply, arguments)
