"""Read the cluster from Ansible's variables, for every host of the inventory whatever --limit says."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.parsing.convert_bool import boolean

from gpufleet.admin import shipped
from gpufleet.admin.slurm.cluster import ACCOUNT_VARIABLES, CLUSTER_VARIABLES, HOST_VARIABLES, Cluster, describe
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.power.bmc import BMC_VARIABLES
from gpufleet.power.settings import Settings

from .action import plain
from .node_names import node_names, translated

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def options_of(role: Path) -> dict[str, Any]:
    """The variables of all the role's entry points."""
    specs = yaml.load((role / "meta/argument_specs.yml").read_text(encoding="utf-8"), _LOADER)["argument_specs"]
    return {name: option for entry in specs.values() for name, option in (entry.get("options") or {}).items()}


def slurm_hosts(groups: Mapping[str, list[str]]) -> list[str]:
    return list(
        dict.fromkeys(host for name in ("slurm_controller", "compute", "login") for host in groups.get(name, []))
    )


def read_cluster(variables: Mapping[str, Any]) -> Cluster:
    """Its hosts, the controller too, have their names in Slurm."""
    hostvars, groups = variables["hostvars"], plain(variables["groups"])
    hosts = {host: hostvars[host] for host in slurm_hosts(groups)}
    first = next(iter(hosts), "")
    _check_same_everywhere({host: hostvars.raw_get(host) for host in hosts}, first)
    options = options_of(shipped.path_of("roles/slurm"))
    given = _values(first, hosts.get(first, {}), CLUSTER_VARIABLES)
    checked = ArgumentSpecValidator({name: options[name] for name in CLUSTER_VARIABLES}).validate(given)
    if checked.error_messages:
        raise UserError("\n".join(f"Correct the inventory: {message}" for message in checked.error_messages))
    accounts = _values(first, hosts.get(first, {}), ACCOUNT_VARIABLES)
    names = node_names(hosts)
    host_values = {names[host]: {"ansible_host": host, **_values(host, hosts[host], HOST_VARIABLES)} for host in hosts}
    return describe({**checked.validated_parameters, **accounts}, translated(groups, names), host_values)


def read_accounts(variables: Mapping[str, Any], cluster: Cluster) -> dict[str, Any]:
    """What the role slurm_accounts will ask for on the controller."""
    names = (*ACCOUNT_VARIABLES, "slurm_accounts_prune", "base_users")
    controller = variables["groups"]["slurm_controller"][0]
    given = _values(controller, variables["hostvars"][controller], names)
    return {
        **{name.removeprefix("slurm_accounts_"): given.get(name) for name in ACCOUNT_VARIABLES},
        "cluster": cluster.name,
        "prune": boolean(given.get("slurm_accounts_prune"), strict=False),
        "users": user_names(given.get("base_users")),
    }


def user_names(base_users: Any) -> list[str]:
    """The role base is the judge of the list's form."""
    users = base_users if isinstance(base_users, list) else []
    return [str(user["name"]) for user in users if isinstance(user, dict) and "name" in user]


def read_power_settings(variables: Mapping[str, Any], cluster: Cluster) -> Settings | None:
    saving = cluster.power_saving
    if not saving:
        return None
    hosts = {host: variables["hostvars"][host] for host in slurm_hosts(variables["groups"])}
    hostvars = {name: hosts[host] for host, name in node_names(hosts).items()}
    sleepers = [node.name for node in cluster.nodes if node.name not in saving.always_on]
    given = {name: _values(name, hostvars[name], BMC_VARIABLES) for name in sleepers}
    others = {}
    for name in saving.always_on:
        with suppress(UserError):  # such a node needs no BMC
            others[name] = str(_value(name, hostvars[name], "slurm_power_bmc") or "")
    return Settings.from_variables(given, saving.suspend_seconds, saving.resume_seconds, others)


def _values(host: str, variables: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := _value(host, variables, name)) is not None}


def _value(host: str, variables: Mapping[str, Any], name: str) -> Any:
    try:
        return plain(variables[name]) if name in variables else None
    except AnsibleError as error:
        if name.endswith("_password"):  # Ansible's words would quote a part of it
            raise UserError(
                f"{host}: {name} cannot be worked out. Check the variable that it names and its vault, "
                "and put !unsafe before a password that holds a {."
            ) from None
        raise UserError(f"{host}: {name}: {error}. Slurm's variables must follow from the inventory alone.") from error


def _check_same_everywhere(hosts: Mapping[str, Mapping[str, Any]], first: str) -> None:
    for name in CLUSTER_VARIABLES:
        if odd := [host for host, variables in hosts.items() if variables.get(name) != hosts[first].get(name)]:
            raise UserError(
                f"{name} differs between {first} and {fold(odd)}, but describes the whole cluster. "
                "Set it once, in group_vars/all."
            )
