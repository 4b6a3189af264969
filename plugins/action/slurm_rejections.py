"""Collect the errors of each slurmd that refused the new configuration."""

from __future__ import annotations

from typing import Any

from gpufleet.slurm.setup.summary import folded

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        results = self.registered(arguments["results"], variables["ansible_play_hosts"])
        rejections = ((host, result["rejection"]) for host, result in results.items() if "rejection" in result)
        return {"text": "\n".join(folded(rejections))}
