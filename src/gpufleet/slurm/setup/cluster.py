"""The cluster that an inventory describes, or all that is wrong with the description."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gpufleet import hostlist
from gpufleet.errors import UserError
from gpufleet.hardware import Hardware, known_profiles, profile_named
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup import access, power
from gpufleet.slurm.setup.resources import Resources, resources_of
from gpufleet.slurm.setup.settings import checked_settings, merged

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
# Read on the controller, which alone needs them.
ACCOUNT_VARIABLES = ("slurm_accounts_qos", "slurm_accounts_tree", "slurm_accounts_user_defaults")
HOST_VARIABLES = (
    "ansible_host",
    "ansible_port",
    "gpufleet_profile",
    "slurm_node_settings",
    "slurm_power_always_on",
    "slurm_switch",
)

Settings = Mapping[str, "str | None"]

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}|.*:.*")
_CLUSTER_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_MOST_HEADROOM_PERCENT = 50
_PARTITION_KEYS = ("groups", "default", "settings")


@dataclass(frozen=True)
class Node:
    name: str
    definition: str  # its line in slurm.conf, after the name
    resources: Resources
    switches: tuple[str, ...]  # from the top of its tree down to its own


@dataclass(frozen=True)
class Partition:
    name: str
    nodes: Sequence[Node]
    default: bool
    settings: Settings


@dataclass(frozen=True)
class Cluster:
    name: str
    controller: str
    nodes: Sequence[Node]
    partitions: Sequence[Partition]
    settings: Settings
    cgroup_settings: Settings
    accounting: bool
    access: access.Access
    gpu_autodetect: str
    power_saving: power.PowerSaving | None
    kept_files: Sequence[str]  # the hosts keep these as they have them


class _Problems:
    """Gathers every fault, and names the hosts that share one in a single line."""

    def __init__(self) -> None:
        self._hosts: dict[str, list[str]] = defaultdict(list)

    @contextmanager
    def noting(self, host: str = "") -> Iterator[None]:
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
    with problems.noting():
        _check_each_machine_is_named_once(hosts)
    with problems.noting():
        _check_options(variables)
    nodes, headroom_percent = [], min(variables["slurm_memory_headroom_percent"], _MOST_HEADROOM_PERCENT)
    for name in groups["compute"]:
        with problems.noting(name):
            nodes.append(_node(name, hosts[name], profiles, headroom_percent))
    with problems.noting():
        reserved = {"nodename": "the group compute", "partitionname": "slurm_partitions"}
        reserved["clustername"] = "slurm_cluster_name"
        settings = checked_settings(variables["slurm_settings"], "slurm_settings", reserved)
    with problems.noting():
        cgroup_settings = checked_settings(variables["slurm_cgroup_settings"], "slurm_cgroup_settings", {})
    problems.raise_any()
    with problems.noting():
        _check_switches(nodes)
    with problems.noting():
        partitions = _partitions(variables["slurm_partitions"], nodes, groups)
    with problems.noting():
        power_saving = power.described(variables, groups, hosts, settings)
    with problems.noting():
        who_may = access.described(variables, settings)
    problems.raise_any()
    return Cluster(
        name=variables["slurm_cluster_name"],
        controller=groups["slurm_controller"][0],
        nodes=nodes,
        partitions=partitions,
        settings=settings,
        cgroup_settings=cgroup_settings,
        accounting=variables["slurm_accounting"],
        access=who_may,
        gpu_autodetect=variables["slurm_gpu_autodetect"],
        power_saving=power_saving,
        kept_files=variables["slurm_keep_files"],
    )


def _check_groups(groups: Mapping[str, Sequence[str]]) -> None:
    controllers = groups.get("slurm_controller", [])
    if len(controllers) != 1:
        found = hostlist.fold(controllers) or "no host"
        raise UserError(f"The group slurm_controller has {found}. Put exactly one host in it.")
    if not groups.get("compute"):
        raise UserError("The group compute has no host. Put the nodes that run jobs in it.")


def _check_options(variables: Mapping[str, Any]) -> None:
    name, headroom = variables["slurm_cluster_name"], variables["slurm_memory_headroom_percent"]
    if not _CLUSTER_NAME.fullmatch(name):
        raise UserError(f"slurm_cluster_name is {name!r}. Use up to 40 small letters, digits, - and _, a letter first.")
    if not 0 <= headroom <= _MOST_HEADROOM_PERCENT:
        raise UserError(f"slurm_memory_headroom_percent is {headroom}. Make it 0 to {_MOST_HEADROOM_PERCENT}.")


def _check_each_machine_is_named_once(hosts: Mapping[str, Mapping[str, Any]]) -> None:
    if addresses := [name for name in hosts if _ADDRESS.fullmatch(name)]:
        raise UserError(
            f"{hostlist.fold(addresses)}: Slurm knows a host by its name, not by its address. "
            f"Write its line like: a001 ansible_host={addresses[0]}"
        )
    names: dict[str, list[str]] = defaultdict(list)
    for name, host in hosts.items():
        names[f"the address {host.get('ansible_host', name)}, port {host.get('ansible_port', 22)}"].append(name)
        names[f"the short name {name.partition('.')[0].lower()}"].append(name)
    duplicates = [
        f"{' and '.join(twins)} share {what}. List each machine once."
        for what, twins in names.items()
        if len(twins) > 1
    ]
    if duplicates:
        raise UserError("\n".join(duplicates))


def _check_name(name: Any, what: str) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)) or name.upper() == "DEFAULT":
        raise UserError(f"Slurm cannot take {name!r} as {what}. Use letters, digits, - and _, and not DEFAULT.")


def _node(name: str, host: Mapping[str, Any], profiles: Mapping[str, Hardware], headroom_percent: int) -> Node:
    _check_name(name, "a node's name")
    profile = str(host.get("gpufleet_profile") or "")
    if not profile:
        raise UserError(f"gpufleet_profile is not set. Set it to one of {', '.join(sorted(profiles))}.")
    hardware = profile_named(profile, profiles, name)
    _check_name(profile, "a profile's name")
    if not (hardware.cpus and hardware.memory_mb):
        raise UserError(f"Slurm needs sockets, cores_per_socket and memory_mb. Add them to the profile {profile}.")
    if hardware.gpu_type:
        _check_name(hardware.gpu_type, "a gpu_type")
    switches = tuple(str(host["slurm_switch"]).split("/")) if host.get("slurm_switch") else ()
    for switch in switches:
        _check_name(switch, "a switch's name")
    reserved = {"nodename": "the host's name in the inventory"}
    settings = checked_settings(host.get("slurm_node_settings", {}), "slurm_node_settings", reserved)
    definition = " ".join(merged(_keys_of(profile, hardware, headroom_percent), settings))
    try:
        return Node(name, definition, resources_of(parse(definition).settings), switches)
    except UserError as error:
        raise UserError(f"slurm_node_settings: {error}") from error


def _keys_of(profile: str, hardware: Hardware, headroom_percent: int) -> dict[str, Any]:
    gpu = f"gpu:{hardware.gpu_type}" if hardware.gpu_type else "gpu"
    return {
        "Sockets": hardware.sockets,
        "CoresPerSocket": hardware.cores_per_socket,
        "ThreadsPerCore": hardware.threads_per_core,
        # The headroom is the system's, and keeps a kernel update that takes a few MB from draining the node.
        "RealMemory": hardware.memory_mb * (100 - headroom_percent) // 100,
        "Gres": f"{gpu}:{hardware.gpus}" if hardware.gpus else None,
        "Features": profile,
    }


def _check_switches(nodes: Sequence[Node]) -> None:
    unplaced = [node.name for node in nodes if not node.switches]
    if 0 < len(unplaced) < len(nodes):
        raise UserError(f"{hostlist.fold(unplaced)}: slurm_switch is not set. Set it on every compute node or on none.")
    places: dict[str, tuple[tuple[str, ...], bool]] = {}
    for path in dict.fromkeys(node.switches for node in nodes):
        for depth, switch in enumerate(path):
            place = (path[:depth], depth == len(path) - 1)
            if places.setdefault(switch, place) != place:
                raise UserError(
                    f"slurm_switch: {switch} is in two places of the tree, one being {'/'.join(path)}. "
                    "Give it one parent, and either nodes or switches below it."
                )


def _partitions(wanted: Any, nodes: Sequence[Node], groups: Mapping[str, Sequence[str]]) -> list[Partition]:
    if not wanted:
        kinds = {"gpu": [n for n in nodes if n.resources.gpus], "cpu": [n for n in nodes if not n.resources.gpus]}
        default = "gpu" if kinds["gpu"] else "cpu"
        return [Partition(name, members, name == default, {}) for name, members in kinds.items() if members]
    by_name = {node.name: node for node in nodes}
    partitions = [_partition(name, entry, by_name, groups, len(wanted) == 1) for name, entry in wanted.items()]
    defaults = [partition.name for partition in partitions if partition.default]
    if len(defaults) != 1:
        found = f"{' and '.join(defaults)} are each" if defaults else "none is"
        raise UserError(f"slurm_partitions: {found} the default. Give exactly one `default: true`.")
    return partitions


def _partition(
    name: str, entry: Any, nodes: Mapping[str, Node], groups: Mapping[str, Sequence[str]], alone: bool
) -> Partition:
    where = f"slurm_partitions.{name}"
    _check_name(name, "a partition's name")
    if not isinstance(entry, Mapping) or not isinstance(entry.get("groups"), list):
        raise UserError(f"{where} names no groups. Write it like {{groups: [compute], default: true}}.")
    for key in entry:
        if key not in _PARTITION_KEYS:
            raise UserError(f"{where}: unknown key {key!r}. Use groups, default, or settings for Slurm's own keys.")
    if not isinstance(entry.get("default", alone), bool):
        raise UserError(f"{where}: default is {entry['default']!r}. Make it true or false.")
    for group in map(str, entry["groups"]):
        if group not in groups:
            raise UserError(f"{where}: the inventory has no group {group!r}. Correct the name or add the group.")
    members = dict.fromkeys(host for group in entry["groups"] for host in groups[str(group)])
    if strangers := [host for host in members if host not in nodes]:
        raise UserError(f"{where}: {hostlist.fold(strangers)} must be in the group compute to run jobs.")
    if not members:
        raise UserError(f"{where}: its groups have no host. Add one, or remove the partition.")
    reserved = {"partitionname": "the partition's name", "nodes": f"{where}.groups", "default": f"{where}.default"}
    settings = checked_settings(entry.get("settings", {}), f"{where}.settings", reserved)
    return Partition(name, [nodes[host] for host in members], entry.get("default", alone), settings)
