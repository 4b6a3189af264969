"""Match each BMC with its node, or with `remember`, store the nodes' UUIDs. Delegate it to the controller."""

from __future__ import annotations

import base64
from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.power.uuid_check import match_bmcs, remember_uuids

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import node_names
from ..plugin_utils.slurm_inventory import read_power_settings, slurm_hosts


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = read_power_settings(self._task, variables)
        if not settings:
            return {"changed": False, "uses_ipmi": False}
        hosts = {host: variables["hostvars"][host] for host in slurm_hosts(variables["groups"])}
        names = node_names(hosts)
        files = {names[host]: hosts[host]["slurm_uuid_file"] for host in variables["ansible_play_hosts"]}
        request = {
            "settings": settings.to_json(),
            "hosts": list(names.values()),
            "uuids": {host: base64.b64decode(file.get("content", "")).decode().strip() for host, file in files.items()},
            "check": self._task.check_mode,
        }
        if not arguments["remember"]:
            uses_ipmi = any(bmc.method == "ipmi" for bmc in settings.bmcs.values())
            return {**self.call_on_host(match_bmcs, request), "uses_ipmi": uses_ipmi}
        answer = self.call_on_host(remember_uuids, request)
        if answer["unread"]:
            self.show(f"{fold(answer['unread'])}: not switched off until a run reaches them and checks their BMCs.")
        return dict(answer)
