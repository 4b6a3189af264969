"""Fail if giving the host its name from the inventory would end a job."""

from __future__ import annotations

from typing import Any

from gpufleet.base import names

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(names.refuse_renaming_under_jobs, {"name": variables["inventory_hostname"]})
