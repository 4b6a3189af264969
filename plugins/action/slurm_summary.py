"""Show which daemons changed, which nodes take no jobs and which hosts were missed."""

from __future__ import annotations

from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.setup.node_watch import settle_nodes
from gpufleet.slurm.setup.summary import lost_nodes_message, summary

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import node_name


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        reached = {host: variables["hostvars"][host] for host in variables["ansible_play_hosts"]}
        changes = {
            host: [change for name in arguments["results"] for change in results.get(name, {}).get("changes", [])]
            for host, results in reached.items()
        }
        missed = [host for host in variables["ansible_play_hosts_all"] if host not in reached]
        awaited = list(map(node_name, reached.values())) if any(changes.values()) else []
        nodes = {} if self._task.check_mode else self.call_on_host(settle_nodes, {"awaited": awaited})
        for line in summary(changes, missed, nodes.get("unusable", {}), nodes.get("resumed", ())):
            self.show(line)
        if nodes.get("lost"):
            raise UserError(lost_nodes_message({name: nodes["unusable"][name] for name in nodes["lost"]}))
        return {"changed": bool(nodes.get("resumed"))}
