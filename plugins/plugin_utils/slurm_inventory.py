"""Read the cluster from Ansible's variables, for every host of the inventory, also under --limit.

Variables that describe the whole cluster, and those of the BMCs, can also be set in a play or a role.
Variables that describe a node come from that host.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from gpufleet.admin.slurm.cluster import ACCOUNT_VARIABLES, CLUSTER_VARIABLES, HOST_VARIABLES, Cluster, describe
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.power.bmc import BMC_VARIABLES
from gpufleet.power.settings import PowerSettings

from .node_names import SLURM_GROUPS, node_names, translated
from .specs import role_options, validated
from .variables import plain, values, variables_in_task


def slurm_hosts(groups: Mapping[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(host for name in SLURM_GROUPS for host in groups.get(name, [])))


def read_cluster(task: Any, variables: Mapping[str, Any]) -> Cluster:
    """In the result, all hosts have their names in Slurm."""
    hostvars, groups = variables["hostvars"], plain(variables["groups"])
    hosts = {host: hostvars[host] for host in slurm_hosts(groups)}
    controller = next(iter(hosts), "")
    _check_same_everywhere(hostvars, hosts, controller)
    of_cluster = variables_in_task(task, controller) if controller else {}
    options = role_options("slurm")
    given = values(of_cluster, CLUSTER_VARIABLES)
    checked = validated({name: options[name] for name in CLUSTER_VARIABLES}, given, "Correct the inventory")
    accounts = values(of_cluster, ACCOUNT_VARIABLES)
    names = node_names(hosts, hosts)
    host_values = {names[host]: {"ansible_host": host, **values(hosts[host], HOST_VARIABLES)} for host in hosts}
    return describe({**checked, **accounts}, translated(groups, names), host_values)


def read_accounts(task: Any, variables: Mapping[str, Any], cluster: Cluster) -> dict[str, Any]:
    """Returns what the role slurm_accounts will request on the controller."""
    names = (*ACCOUNT_VARIABLES, "slurm_accounts_prune", "base_users")
    controller = variables["groups"]["slurm_controller"][0]
    given = values(variables_in_task(task, controller), names)
    return {
        **{name.removeprefix("slurm_accounts_"): given.get(name) for name in ACCOUNT_VARIABLES},
        "cluster": cluster.name,
        "prune": boolean(given.get("slurm_accounts_prune"), strict=False),
        "users": user_names(given.get("base_users")),
    }


def user_names(base_users: Any) -> list[str]:
    """The role base validates the list, so this skips what is wrong in it."""
    users = base_users if isinstance(base_users, list) else []
    return [str(user["name"]) for user in users if isinstance(user, dict) and "name" in user]


def read_power_settings(task: Any, variables: Mapping[str, Any]) -> PowerSettings | None:
    """Checks the whole cluster too. Returns None if power saving is off."""
    cluster = read_cluster(task, variables)
    saving = cluster.power_saving
    if not saving:
        return None
    names = node_names(variables["hostvars"], slurm_hosts(variables["groups"]))
    by_name = {name: variables_in_task(task, host) for host, name in names.items()}
    may_sleep = [node.name for node in cluster.nodes if node.name not in saving.always_on]
    given = {name: values(by_name[name], BMC_VARIABLES) for name in may_sleep}
    others = {}
    for name in saving.always_on:
        with suppress(UserError):  # such a node needs no BMC
            others[name] = str(values(by_name[name], ["slurm_power_bmc"]).get("slurm_power_bmc") or "")
    return PowerSettings.from_variables(given, saving.suspend_seconds, saving.resume_seconds, others)


def _check_same_everywhere(hostvars: Any, hosts: Mapping[str, Any], first: str) -> None:
    """Compares the values before templating. raw_get is slow, so it only confirms that the inventory is the cause."""
    for name in CLUSTER_VARIABLES:
        others = [host for host in hosts if hosts[host]._vars.get(name) != hosts[first]._vars.get(name)]
        if others := [host for host in others if hostvars.raw_get(host).get(name) != hostvars.raw_get(first).get(name)]:
            raise UserError(
                f"{name} differs between {first} and {fold(others)}, but it describes the whole cluster. "
                "Set it once, in group_vars/all."
            )
