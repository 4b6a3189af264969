"""Say which daemons were touched, which nodes take no jobs and which hosts were missed. Delegate to the controller."""

from __future__ import annotations

from typing import Any

from gpufleet.slurm.setup.summary import summary
from gpufleet.slurm.setup.survey import nodes_out_of_service

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        reached = {host: variables["hostvars"][host] for host in variables["ansible_play_hosts"]}
        changes = {
            host: [change for name in arguments["results"] for change in results.get(name, {}).get("changes", [])]
            for host, results in reached.items()
        }
        missed = [host for host in variables["ansible_play_hosts_all"] if host not in reached]
        awaited = list(reached) if any(changes.values()) else []
        unusable = {} if self._task.check_mode else self.call_on_host(nodes_out_of_service, {"awaited": awaited})
        for line in summary(changes, missed, unusable):
            self.show(line)
        return {"changed": False}
