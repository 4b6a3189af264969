"""Check and store the BMCs for power cycles. Passwords go from the inventory to the controller, and into no result."""

from __future__ import annotations

import base64
from dataclasses import asdict
from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.power.bmc import BMC_VARIABLES, Bmc
from gpufleet.power.repair_install import install
from gpufleet.power.settings import bmcs_for_repair

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import node_names
from ..plugin_utils.slurm_inventory import slurm_hosts
from ..plugin_utils.specs import role_options, validated
from ..plugin_utils.variables import values, variables_in_task

_VARIABLES = (*BMC_VARIABLES, "slurm_power_always_on")
_OTHER_DUTIES = ("slurm_controller", "login", "monitoring")


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        if not arguments["repair"]:
            return self.change_host(install, {"bmcs": {}})
        names = node_names(variables["hostvars"], slurm_hosts(variables["groups"]))
        files = self.registered("health_service_uuid_file", names.keys() & set(variables["ansible_play_hosts"]))
        files = {host: file for host, file in files.items() if not file.get("skipped")}
        request = {
            "bmcs": {name: asdict(bmc) for name, bmc in self._bmcs(names, variables["groups"]).items()},
            "hosts": list(names.values()),
            "uuids": {names[host]: base64.b64decode(files[host].get("content", "")).decode().strip() for host in files},
        }
        answer = self.change_host(install, request)
        if answer["unread"]:
            self.show(f"{fold(answer['unread'])}: no power cycle until a run reaches them and checks their BMCs.")
        return answer

    def _bmcs(self, names: dict[str, str], groups: dict[str, list[str]]) -> dict[str, Bmc]:
        """A compute node that also serves the cluster is never switched off."""
        flags = {name: option for name, option in role_options("slurm").items() if option.get("type") == "bool"}
        nodes = {}
        for host in groups["compute"]:
            given = values(variables_in_task(self._task, host), _VARIABLES)
            stated = {name: given[name] for name in given.keys() & flags.keys()}
            given |= validated({name: flags[name] for name in stated}, stated, f"{host}: correct the inventory")
            if any(host in groups.get(group, ()) for group in _OTHER_DUTIES):
                given["slurm_power_always_on"] = True
            nodes[names[host]] = given
        return bmcs_for_repair(nodes)
