"""Stop the run for all hosts if the action check_host has found a problem on any."""

from __future__ import annotations

from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.setup.summary import folded

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> None:
        hosts = {host: variables["hostvars"][host] for host in variables["ansible_play_hosts"]}
        results = [(host, its.get(name, {})) for host, its in hosts.items() for name in arguments["results"]]
        if reasons := dict.fromkeys((host, str(text)) for host, found in results for text in found.get("refusals", ())):
            raise UserError("\n".join(["Refused. Fix these hosts, or exclude them with --limit.", *folded(reasons)]))
