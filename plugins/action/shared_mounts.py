"""Mark the shared `mounts`, which must have room for `folders` and `users`, or check that a host sees the `marks`."""

from __future__ import annotations

from typing import Any

from gpufleet.base import shares

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(shares.verify if "marks" in arguments else shares.mark, arguments)
