"""Make Slurm's accounts, users and QOS match the inventory."""

from __future__ import annotations

from typing import Any

from gpufleet.slurm.accounting.sync import synchronise

from ..plugin_utils.action import FleetAction
from ..plugin_utils.slurm_inventory import user_names


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        result = self.change_host(synchronise, {**arguments, "users": user_names(arguments["users"])})
        for remark in result["remarks"]:
            self.show(remark)
        return result
