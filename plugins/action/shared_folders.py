"""Create those of the shared `folders` that are missing."""

from __future__ import annotations

from typing import Any

from gpufleet.base import shares

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(shares.create_folders, arguments)
