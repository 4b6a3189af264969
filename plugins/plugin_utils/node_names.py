"""Find a host's name in Slurm, which can differ from its name in the inventory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ansible.vars.hostvars import HostVarsVars

from gpufleet.base.names import Names
from gpufleet.common.grouping import grouped
from gpufleet.errors import UserError

SLURM_GROUPS = ("slurm_controller", "compute", "login")


def node_name(variables: Mapping[str, Any]) -> str:
    """`variables` are one host's, or a task's. On a compute node, health_service_node_name means the same."""
    own = _templated(variables)
    host, stated = own["inventory_hostname"], own.get("slurm_node_name")
    for_service = own.get("health_service_node_name") if "compute" in own.get("group_names", ()) else None
    if stated and for_service and str(stated) != str(for_service):
        raise UserError(f"{host}: slurm_node_name is {stated}, but health_service_node_name {for_service}. Keep one.")
    return str(stated or for_service or host)


def names_of(variables: Mapping[str, Any]) -> Names:
    own = _templated(variables)
    settings = own.get("slurm_node_settings")
    stated = {str(key).lower(): value for key, value in settings.items()} if isinstance(settings, Mapping) else {}
    return Names(
        inventory=str(own["inventory_hostname"]),
        node=node_name(own),
        stated_host_name=str(own.get("slurm_node_hostname") or stated.get("nodehostname") or ""),
        address=str(own.get("base_address") or own.get("ansible_host") or own["inventory_hostname"]),
    )


def node_names(hostvars: Mapping[str, Any], hosts: Iterable[str]) -> dict[str, str]:
    """Each host's name in Slurm."""
    names = {str(host): node_name(hostvars[host]) for host in hosts}
    for name, alike in grouped((name, host) for host, name in names.items()).items():
        if len(alike) > 1:
            raise UserError(f"{alike[0]} and {alike[1]} are both {name} in Slurm. Give each its own slurm_node_name.")
    return names


def compute_nodes(variables: Mapping[str, Any]) -> dict[str, str]:
    """The same for all compute nodes, whatever --limit says. `variables` are a task's."""
    return node_names(variables["hostvars"], variables["groups"].get("compute", ()))


def translated(groups: Mapping[str, Sequence[str]], names: Mapping[str, str]) -> dict[str, list[str]]:
    return {group: [names.get(host, host) for host in hosts] for group, hosts in groups.items()}


def _templated(variables: Mapping[str, Any]) -> Any:
    """A task's variables still hold their templates, but those in hostvars do not."""
    is_of_a_task = "hostvars" in variables and not isinstance(variables, HostVarsVars)
    return variables["hostvars"][variables["inventory_hostname"]] if is_of_a_task else variables
