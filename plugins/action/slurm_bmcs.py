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
        names = node_names(variables["hostvars"], slurm_hosts(variables["groups"]))
        files = self.registered("slurm_uuid_file", variables["ansible_play_hosts"])
        request = {
            "settings": settings.to_json(),
            "hosts": list(names.values()),
            "uuids": {names[host]: base64.b64decode(files[host].get("content", "")).decode().strip() for host in files},
        }
        if not arguments["remember"]:
            uses_ipmi = any(bmc.method == "ipmi" for bmc in settings.bmcs.values())
            return {**self.change_host(match_bmcs, request), "uses_ipmi": uses_ipmi}
        answer = self.change_host(remember_uuids, request)
        if answer["unread"]:
            self.show(f"{fold(answer['unread'])}: not switched off until a run reaches them and checks their BMCs.")
        return answer
