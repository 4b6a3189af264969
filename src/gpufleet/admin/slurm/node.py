"""Build one compute node from its variables in the inventory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.admin.slurm.settings import SlurmSettings, checked_pairs, merged
from gpufleet.common import hostlist
from gpufleet.errors import UserError
from gpufleet.hardware import Hardware, profile_named
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.conf.resources import Resources, resources_of

# These differ for each node, so they cannot be set in a group's slurm_node_settings.
ADDRESS_VARIABLES = {"NodeHostname": "slurm_node_hostname", "NodeAddr": "slurm_node_address"}
NODE_VARIABLES = ("gpufleet_profile", "slurm_gres", "slurm_node_settings", "slurm_switch", *ADDRESS_VARIABLES.values())

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*")


@dataclass(frozen=True)
class Node:
    name: str
    definition: str  # its line in slurm.conf, after the name
    resources: Resources
    switches: tuple[str, ...]  # from the top of its tree down to its own
    devices: tuple[str, ...]  # its lines in gres.conf, after the name


def is_name(name: Any) -> bool:
    return isinstance(name, str) and _NAME.fullmatch(name) is not None and name.upper() != "DEFAULT"


def check_name(name: Any, what: str) -> None:
    if not is_name(name):
        raise UserError(f"Slurm cannot take {name!r} as {what}. Use letters, digits, - and _. DEFAULT is reserved.")


def from_inventory(name: str, host: Mapping[str, Any], profiles: Mapping[str, Hardware], headroom_percent: int) -> Node:
    check_name(name, "a node's name")
    profile = str(host.get("gpufleet_profile") or "")
    if not profile:
        raise UserError(f"gpufleet_profile is not set. Set it to one of {', '.join(sorted(profiles))}.")
    hardware = profile_named(profile, profiles, name)
    check_name(profile, "a profile's name")
    if hardware.gpu_type:
        check_name(hardware.gpu_type, "a gpu_type")
    switches = tuple(str(host["slurm_switch"]).split("/")) if host.get("slurm_switch") else ()
    for switch in switches:
        check_name(switch, "a switch's name")
    settings = _own_settings(host)
    stated = {key.lower() for key in settings}
    if not ((hardware.cpus or stated & {"cpus", "procs"}) and (hardware.memory_mb or "realmemory" in stated)):
        raise UserError(f"Slurm needs sockets, cores_per_socket and memory_mb. Add them to the profile {profile}.")
    definition = " ".join(merged(keys_of(profile, hardware, headroom_percent), settings))
    try:
        resources = resources_of(parse(definition).settings)
    except UserError as error:
        raise UserError(f"slurm_node_settings: {error}") from error
    devices = _own_devices(host["slurm_gres"]) if "slurm_gres" in host else devices_of(resources.gpus)
    return Node(name, definition, resources, switches, tuple(devices))


def _own_settings(host: Mapping[str, Any]) -> SlurmSettings:
    addresses = {key: variable for key, variable in ADDRESS_VARIABLES.items() if host.get(variable)}
    reserved = {"nodename": "the host's name in the inventory", **{key.lower(): addresses[key] for key in addresses}}
    settings = checked_pairs(host.get("slurm_node_settings", {}), "slurm_node_settings", reserved)
    for key, variable in addresses.items():
        settings.update(checked_pairs({key: host[variable]}, variable, {}))
    return settings


def keys_of(profile: str, hardware: Hardware, headroom_percent: int) -> dict[str, Any]:
    """Returns the keys that a profile puts on a node's line. None means that the key is left out."""
    gpu = f"gpu:{hardware.gpu_type}" if hardware.gpu_type else "gpu"
    layout = {
        "Sockets": hardware.sockets,
        "CoresPerSocket": hardware.cores_per_socket,
        "ThreadsPerCore": hardware.threads_per_core,
    }
    return {
        **(layout if hardware.cpus else {}),
        # The headroom is for the system. Without it, a new kernel that uses a few more MB would drain the node.
        "RealMemory": hardware.memory_mb * (100 - headroom_percent) // 100 if hardware.memory_mb else None,
        "Gres": f"{gpu}:{hardware.gpus}" if hardware.gpus else None,
        "Features": profile,
    }


def devices_of(gpus: Sequence[tuple[str, int]]) -> Iterator[str]:
    first = 0
    for kind, count in gpus:
        devices = f"/dev/nvidia[{first}-{first + count - 1}]" if count > 1 else f"/dev/nvidia{first}"
        yield " ".join(merged({"Name": "gpu", "Type": kind or None, "File": devices}, {}))
        first += count


def _own_devices(entries: Any) -> Iterator[str]:
    if not isinstance(entries, list):
        raise UserError(f"slurm_gres is {entries!r}. Write it like [{{Name: gpu, File: /dev/nvidia0, Cores: 0-7}}].")
    for entry in entries:
        pairs = checked_pairs(entry, "an entry of slurm_gres", {"nodename": "the host's name in the inventory"})
        if not {"name", "autodetect"} & {key.lower() for key, value in pairs.items() if value}:
            raise UserError("an entry of slurm_gres has neither Name nor AutoDetect. Add one, as in `man gres.conf`.")
        yield " ".join(merged({}, pairs))


def check_switches(nodes: Sequence[Node]) -> None:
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
