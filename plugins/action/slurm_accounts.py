"""Bring Slurm's accounts, users and QOS in line with the inventory."""

from __future__ import annotations

from typing import Any

from gpufleet.slurm.accounting.sacctmgr import synchronise

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(synchronise, arguments)
