"""Describe the inventory for the plans that retire or replace nodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from gpufleet.admin.monitoring.targets import monitored_hosts
from gpufleet.errors import UserError
from gpufleet.node_changes.selection import Inventory

from .action import plain
from .node_names import node_name, node_names


def order_for(nodes: Any, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The request for a plan. `nodes` is a range or a list of ranges."""
    groups, hostvars = plain(variables["groups"]), variables["hostvars"]
    if not (groups.get("slurm_controller") and groups.get("compute")):
        raise UserError("The inventory needs hosts in the groups slurm_controller and compute, as for site.yml.")
    cluster = node_names({host: hostvars[host] for host in monitored_hosts(groups)})
    outside = {host: node_name(hostvars[host]) for host in groups["all"] if host not in cluster}
    others = [host for host in cluster if host not in groups["compute"]]
    inventory = Inventory(cluster | outside, groups["compute"], others, groups["slurm_controller"][0])
    return {
        "nodes": ",".join(map(str, nodes)) if isinstance(nodes, list) else str(nodes),
        "inventory": asdict(inventory),
    }
