"""Build the whole inventory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpufleet.admin.importing.convert import (
    addresses,
    devices,
    groups,
    health,
    profiles,
    settings,
    switches,
    without_slurm_conf,
)
from gpufleet.admin.importing.convert.devices import Devices
from gpufleet.admin.importing.convert.health import Health
from gpufleet.admin.importing.inventory import Commented, Inventory, Variables
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.file_kinds import CGROUP, GRES, SLURM, TOPOLOGY
from gpufleet.admin.importing.read.original import Original
from gpufleet.hardware import Hardware, known_profiles
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.conf.resources import gpus_in
from gpufleet.slurm.conf.values import normal

_NOT_GIVEN = "this file was not given"


@dataclass(frozen=True)
class Conversion:
    inventory: Inventory
    devices: Devices
    health: Health
    kept: dict[str, Message]  # the files that each host keeps as it has them, and why


def convert(original: Original) -> Conversion:
    conf = original.conf if original.has(SLURM) else without_slurm_conf.conf(original)
    inventory, listed = Inventory(hosts=addresses.of_nodes(conf.nodes)), devices.read(original, conf)
    kept = dict(_kept_files(original, listed))
    conversion = Conversion(inventory, listed, health.expected_of(original, conf), kept)
    if original.has(SLURM):
        addresses.add_controllers(inventory, conf)
    if original.has(TOPOLOGY) and TOPOLOGY not in kept:
        try:
            for name, path in switches.paths(original.lines(TOPOLOGY), conf.nodes).items():
                inventory.hosts[name]["slurm_switch"] = path
        except switches.NoTreeError as error:
            kept[TOPOLOGY] = error.message
    _add_nodes(original, conf, conversion)
    inventory.slurm.update(_of_slurm_conf(original, inventory) if original.has(SLURM) else {})
    inventory.slurm.update(_of_other_files(original, conversion))
    return conversion


def _kept_files(original: Original, listed: Devices) -> Iterator[tuple[str, Message]]:
    stated = original.conf.settings
    topology = normal("topologyplugin", stated.get("topologyplugin", ""))
    is_in_use = {CGROUP: original.has(SLURM), GRES: "grestypes" in stated, TOPOLOGY: bool(topology)}
    is_in_use[GRES] |= any("gres" in node for node in original.conf.nodes.values())
    yield from ((kind, Message(kind, _NOT_GIVEN)) for kind in is_in_use if is_in_use[kind] and not original.has(kind))
    if original.has(GRES) and (message := devices.why_kept(original, listed)):
        yield GRES, message
    if original.has(TOPOLOGY) and original.has(SLURM) and topology != "topology/tree":
        yield TOPOLOGY, Message(original.lines(TOPOLOGY)[0], "slurm_switch is for TopologyPlugin=topology/tree")


def _add_nodes(original: Original, conf: Conf, conversion: Conversion) -> None:
    inventory, hardware = conversion.inventory, {}
    for name, node in conf.nodes.items():
        is_nvidia = devices.are_whole_nvidia_gpus(conversion.devices, name, node.get("gres", ""))
        hardware[name] = profiles.hardware_of(node, is_nvidia, health.profile_values(conversion.health.by_node[name]))
    variables = {}
    shipped = list(known_profiles({}))  # a profile with the same name would inherit their ports and NVLinks
    for of_kind, names in profiles.kinds(hardware):
        has_gpus = all(gpus_in(conf.nodes[name].get("gres", "")) for name in names)
        kind = inventory.add_group(profiles.name_for(of_kind, has_gpus), names, "compute", taken=shipped)
        inventory.profiles[kind] = profiles.as_profile(of_kind)
        inventory.group_vars[kind] = {"gpufleet_profile": kind}
        variables.update({name: _of_node(original, name, conf.nodes[name], of_kind, conversion) for name in names})
    groups.assign_variables(inventory, variables)
    if without_slurm_conf.UNNAMED in inventory.hosts:
        inventory.hosts.clear()
        inventory.groups[kind].clear()


def _of_node(
    original: Original, name: str, node: dict[str, str], hardware: Hardware, conversion: Conversion
) -> Variables:
    expected = conversion.health.by_node[name]
    found: Variables = {}
    if original.has(SLURM) and (own := profiles.node_settings(original, node, hardware)):
        found["slurm_node_settings"] = own
    if original.has(GRES) and GRES not in conversion.kept:
        found.update(devices.variables(original, conversion.devices.entries[name], node.get("gres", "")))
    if unverified := _unverified_checks(original.conf.settings, health.profile_values(expected)):
        found["health_skip"] = Commented(
            unverified, "Slurm does not check these values on the nodes. Correct the profile first."
        )
    return {**found, **health.variables(expected)}


def _unverified_checks(stated: Mapping[str, str], profile_values: Mapping[str, int]) -> list[str]:
    """Slurm drains a node that has less than its line says. If that is turned off, the values may be too high."""
    takes_any = "config_override" in stated.get("slurmdparameters", "").lower() or stated.get("fastschedule") == "2"
    takes_less_memory = "node_reg_mem_percent" in stated.get("slurmctldparameters", "").lower()
    unverified = {"cpus": takes_any and "sockets" not in profile_values, "memory": takes_any or takes_less_memory}
    return [check for check, is_unverified in unverified.items() if is_unverified]


def _of_slurm_conf(original: Original, inventory: Inventory) -> Variables:
    name = original.conf.settings.get("clustername", "").lower()
    return {
        **({"slurm_cluster_name": name} if name else {}),
        "slurm_accounting": Commented(False, "gpufleet runs no slurmdbd, and does not change yours."),
        "slurm_pam_adopt": Commented(False, "gpufleet leaves sshd's PAM file as it is."),
        "slurm_pmix": Commented(False, "With true, the hosts get the library for `srun --mpi=pmix` if they lack it."),
        "slurm_memory_headroom_percent": Commented(0, "RealMemory is the profile's memory_mb."),
        "slurm_partitions": settings.partitions(original, inventory),
        "slurm_settings": settings.of_slurm_conf(original, inventory.groups["slurm_controller"][0]),
    }


def _of_other_files(original: Original, conversion: Conversion) -> Variables:
    found: Variables = {}
    if original.has(CGROUP):
        found["slurm_cgroup_settings"] = settings.of_cgroup_conf(original)
    if conversion.devices.detection and GRES not in conversion.kept:
        found["slurm_gpu_autodetect"] = conversion.devices.detection
    if conversion.kept:
        found["slurm_keep_files"] = Commented(sorted(conversion.kept), "Each host keeps its own.")
    return found
