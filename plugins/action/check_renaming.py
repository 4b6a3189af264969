"""Find the host's new host name. Fail if Slurm knows the host by its present name."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from gpufleet.base.names import new_host_name

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import names_of


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        names = names_of(variables)
        if arguments["present"] == names.host_name.partition(".")[0]:
            return {"changed": False, "name": ""}
        return {"changed": False, **self.call_on_host(new_host_name, asdict(names))}
