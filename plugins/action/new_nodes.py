"""Run one step of keeping jobs off new nodes, on the controller."""

from __future__ import annotations

from typing import Any

from gpufleet.node_changes import new_nodes

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import node_name

_STEPS = {"note": new_nodes.note, "reserve": new_nodes.reserve, "hand_over": new_nodes.hand_over}


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        nodes = [node_name(variables["hostvars"][host]) for host in arguments["replaced"]]
        result = self.change_host(_STEPS[arguments["step"]], {"conf": arguments.get("conf"), "nodes": nodes})
        if result.get("msg"):
            self.show(result["msg"])
        return result
