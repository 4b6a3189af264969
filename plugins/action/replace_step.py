"""Run one step of replacing a node, on the controller."""

from __future__ import annotations

from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.node_changes import replacement

from ..plugin_utils.node_changes import NodeChangeAction
from ..plugin_utils.node_names import node_name

_STEPS = {"take_out": replacement.take_out, "put_back": replacement.put_back}


class ActionModule(NodeChangeAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        if arguments["step"] != "plan":
            node = node_name(variables)
            return {**self.repeat(_STEPS[arguments["step"]], {**arguments, "node": node}, node), "node": node}
        plan = self.plan(replacement.plan, arguments["nodes"])
        if missed := set(plan["hosts"]).difference(variables["ansible_play_hosts_all"]):
            raise UserError(f"--limit leaves out {fold(missed)}. Add it, or run without --limit.")
        return plan
