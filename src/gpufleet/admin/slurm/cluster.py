"""Build the Slurm cluster from the inventory's variables, or report every mistake in them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gpufleet.admin.slurm import node, partitions, power
from gpufleet.admin.slurm.node import Node
from gpufleet.admin.slurm.partitions import Partition
from gpufleet.admin.slurm.settings import SlurmSettings, checked_settings
from gpufleet.common import hostlist
from gpufleet.errors import UserError
from gpufleet.hardware import known_profiles
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup import access

CLUSTER_VARIABLES = (
    "gpufleet_profiles",
    "slurm_accounting",
    "slurm_cgroup_settings",
    "slurm_cluster_name",
    "slurm_enforce_accounts",
    "slurm_gpu_autodetect",
    "slurm_keep_files",
    "slurm_memory_headroom_percent",
    "slurm_pam_adopt",
    "slurm_partitions",
    "slurm_settings",
    *power.VARIABLES,
)
# Only the controller needs these.
ACCOUNT_VARIABLES = ("slurm_accounts_qos", "slurm_accounts_tree", "slurm_accounts_user_defaults")
HOST_VARIABLES = ("ansible_host", "ansible_port", "slurm_power_always_on", *node.NODE_VARIABLES)

ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}|.*:.*")
_CLUSTER_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")  # it becomes a part of the names of the database's tables
_MAX_HEADROOM_PERCENT = 50


@dataclass(frozen=True)
class Cluster:
    name: str
    controller: str
    standby: str | None
    nodes: Sequence[Node]
    partitions: Sequence[Partition]
    settings: SlurmSettings
    cgroup_settings: SlurmSettings
    accounting: bool
    access: access.Access
    gpu_autodetect: str
    power_saving: power.PowerSaving | None
    kept_files: Sequence[str]  # each host keeps its own version of these

    @property
    def controller_hosts(self) -> list[str]:
        """SlurmctldHost must be the host name. If a controller is also a node, that can be its NodeHostname."""
        names = [self.controller, self.standby] if self.standby else [self.controller]
        lines = {node.name: parse(node.definition).settings for node in self.nodes if node.name in names}
        return [lines.get(name, {}).get("nodehostname", name) for name in names]


class _Problems:
    """Collects every error. Hosts with the same error share one line."""

    def __init__(self) -> None:
        self._hosts: dict[str, list[str]] = defaultdict(list)

    @contextmanager
    def collecting(self, host: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self._hosts[str(error).removeprefix(f"{host}: ")].append(host)

    def raise_any(self) -> None:
        lines = [f"{hostlist.fold(hosts)}: {text}" if all(hosts) else text for text, hosts in self._hosts.items()]
        if lines:
            raise UserError("\n".join(lines))


def describe(
    variables: Mapping[str, Any], groups: Mapping[str, Sequence[str]], hosts: Mapping[str, Mapping[str, Any]]
) -> Cluster:
    """`variables` holds CLUSTER_VARIABLES and ACCOUNT_VARIABLES, and `hosts` each Slurm host's HOST_VARIABLES."""
    _check_groups(groups)
    profiles = known_profiles(variables["gpufleet_profiles"])
    problems = _Problems()
    with problems.collecting():
        _check_each_machine_is_named_once(hosts)
    with problems.collecting():
        _check_options(variables)
    nodes, headroom_percent = [], min(variables["slurm_memory_headroom_percent"], _MAX_HEADROOM_PERCENT)
    for name in groups["compute"]:
        with problems.collecting(name):
            nodes.append(node.from_inventory(name, hosts[name], profiles, headroom_percent))
    with problems.collecting():
        reserved = {"nodename": "the group compute", "partitionname": "slurm_partitions"}
        reserved["clustername"] = "slurm_cluster_name"
        settings = checked_settings(variables["slurm_settings"], "slurm_settings", reserved)
    with problems.collecting():
        cgroup_settings = checked_settings(variables["slurm_cgroup_settings"], "slurm_cgroup_settings", {})
    problems.raise_any()
    with problems.collecting():
        node.check_switches(nodes)
    with problems.collecting():
        all_partitions = partitions.from_inventory(variables["slurm_partitions"], nodes, groups, settings)
        power_saving = power.from_inventory(variables, groups, hosts, settings, all_partitions)
    with problems.collecting():
        who_has_access = access.described(variables, settings)
    problems.raise_any()
    return Cluster(
        name=variables["slurm_cluster_name"],
        controller=groups["slurm_controller"][0],
        standby=next(iter(groups["slurm_controller"][1:]), None),
        nodes=nodes,
        partitions=all_partitions,
        settings=settings,
        cgroup_settings=cgroup_settings,
        accounting=variables["slurm_accounting"],
        access=who_has_access,
        gpu_autodetect=variables["slurm_gpu_autodetect"],
        power_saving=power_saving,
        kept_files=variables["slurm_keep_files"],
    )


def _check_groups(groups: Mapping[str, Sequence[str]]) -> None:
    controllers = groups.get("slurm_controller", [])
    if len(controllers) not in (1, 2):
        found = hostlist.fold(controllers) or "no host"
        raise UserError(f"The group slurm_controller has {found}. Put one host in it, or two for a standby.")
    if not groups.get("compute"):
        raise UserError("The group compute has no host. Put the nodes that run jobs in it.")


def _check_options(variables: Mapping[str, Any]) -> None:
    name, headroom = variables["slurm_cluster_name"], variables["slurm_memory_headroom_percent"]
    if not (_CLUSTER_NAME.fullmatch(name) if variables["slurm_accounting"] else node.is_name(name)):
        raise UserError(f"slurm_cluster_name is {name!r}. Use up to 40 of a-z, 0-9, - and _, and begin with a letter.")
    if not 0 <= headroom <= _MAX_HEADROOM_PERCENT:
        raise UserError(f"slurm_memory_headroom_percent is {headroom}. Make it 0 to {_MAX_HEADROOM_PERCENT}.")


def _check_each_machine_is_named_once(hosts: Mapping[str, Mapping[str, Any]]) -> None:
    if addresses := [name for name in hosts if ADDRESS.fullmatch(name)]:
        raise UserError(
            f"{hostlist.fold(addresses)}: Slurm needs a host's name, not its address. "
            f"Write its line like: a001 ansible_host={addresses[0]}"
        )
    names: dict[str, list[str]] = defaultdict(list)
    for name, host in hosts.items():
        names[f"the address {host.get('ansible_host', name)}, port {host.get('ansible_port', 22)}"].append(name)
        names[f"the short name {name.partition('.')[0].lower()}"].append(name)
    duplicates = [
        f"{' and '.join(alike)} share {what}. List each machine once."
        for what, alike in names.items()
        if len(alike) > 1
    ]
    if duplicates:
        raise UserError("\n".join(duplicates))
