"""Fail if Slurm knows the host by another name than the inventory says."""

from __future__ import annotations

from typing import Any

from gpufleet.base.names import refuse_another_name
from gpufleet.errors import UserError
from gpufleet.slurm import host_roles

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import names_of


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> None:
        names = names_of(variables)
        try:
            member = host_roles.HostRoles.from_json(self.call_on_host(host_roles.ask, {}))
        except UserError:  # one dead host must not stop the run for all; a later task reports it
            return
        refuse_another_name(names, member)
