"""Build the whole inventory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from gpufleet.admin.importing.convert import addresses, devices, groups, health, profiles, settings, switches
from gpufleet.admin.importing.inventory import Commented, Inventory, Variables
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.importing.read.sources import CGROUP, GRES, SLURM, TOPOLOGY
from gpufleet.admin.slurm.node import is_name
from gpufleet.common.hostlist import expand
from gpufleet.hardware import Hardware, known_profiles
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.conf.resources import gpus_in
from gpufleet.slurm.conf.values import normal

# If no file names a node, this placeholder represents the nodes that the admin will add.
_UNNAMED = ""


class Conversion:
    def __init__(self, original: Original) -> None:
        self._original = original
        self._conf = conf = original.conf if original.has(SLURM) else _conf_from_other_files(original)
        self.inventory = Inventory(hosts=addresses.of_nodes(conf.nodes))
        self.devices = devices.Devices(original, conf)
        self.health = health.Health(original, conf)
        self.kept = dict(self._kept_files())  # the files that each host keeps as it has them, and why
        if original.has(SLURM):
            addresses.add_controllers(self.inventory, conf)
        if original.has(TOPOLOGY) and TOPOLOGY not in self.kept:
            try:
                for name, path in switches.paths(original.lines(TOPOLOGY), conf.nodes).items():
                    self.inventory.hosts[name]["slurm_switch"] = path
            except switches.NoTreeError as error:
                self.kept[TOPOLOGY] = error.message
        self._add_nodes()
        self._add_cluster_variables()

    def _kept_files(self) -> Iterator[tuple[str, Message]]:
        original, stated = self._original, self._original.conf.settings
        topology = normal("topologyplugin", stated.get("topologyplugin", ""))
        has_gres = "grestypes" in stated or any("gres" in node for node in original.conf.nodes.values())
        for kind, is_in_use in {CGROUP: original.has(SLURM), GRES: has_gres, TOPOLOGY: topology}.items():
            if is_in_use and not original.has(kind):
                yield kind, Message(kind, "this file was not given")
        if original.has(GRES) and (message := devices.why_kept(original, self.devices)):
            yield GRES, message
        if original.has(TOPOLOGY) and original.has(SLURM) and topology != "topology/tree":
            yield TOPOLOGY, Message(original.lines(TOPOLOGY)[0], "slurm_switch is for TopologyPlugin=topology/tree")

    def _add_nodes(self) -> None:
        inventory, nodes, hardware = self.inventory, self._conf.nodes, {}
        for name, node in nodes.items():
            is_nvidia = devices.are_whole_nvidia_gpus(self.devices, name, node.get("gres", ""))
            hardware[name] = profiles.hardware_of(node, is_nvidia, health.profile_values(self.health.by_node[name]))
        variables = {}
        shipped = list(known_profiles({}))  # a profile with the same name would inherit their ports and NVLinks
        for of_kind, names in profiles.kinds(hardware):
            has_gpus = all(gpus_in(nodes[name].get("gres", "")) for name in names)
            kind = inventory.add_group(profiles.name_for(of_kind, has_gpus), names, "compute", taken=shipped)
            inventory.profiles[kind] = profiles.as_profile(of_kind)
            inventory.group_vars[kind] = {"gpufleet_profile": kind}
            variables.update({name: self._node_variables(name, of_kind) for name in names})
        groups.assign_variables(inventory, variables)
        if _UNNAMED in inventory.hosts:
            inventory.hosts.clear()
            inventory.groups[kind].clear()

    def _node_variables(self, name: str, hardware: Hardware) -> Variables:
        original, node, expected = self._original, self._conf.nodes[name], self.health.by_node[name]
        found: Variables = {}
        if original.has(SLURM) and (own := profiles.node_settings(original, node, hardware)):
            found["slurm_node_settings"] = own
        if original.has(GRES) and GRES not in self.kept:
            found.update(devices.variables(original, self.devices.entries[name], node.get("gres", "")))
        if unverified := _unverified_checks(original.conf.settings, health.profile_values(expected)):
            comment = "Slurm does not check these values on the nodes. Correct the profile first."
            found["health_skip"] = Commented(unverified, comment)
        return {**found, **health.variables(expected)}

    def _add_cluster_variables(self) -> None:
        original, found = self._original, self.inventory.slurm
        if original.has(SLURM):
            found.update(settings.of_slurm_conf(original, self.inventory))
        if original.has(CGROUP):
            found["slurm_cgroup_settings"] = settings.of_cgroup_conf(original)
        if self.devices.detection and GRES not in self.kept:
            found["slurm_gpu_autodetect"] = self.devices.detection
        if self.kept:
            found["slurm_keep_files"] = Commented(sorted(self.kept), "Each host keeps its own.")


def _unverified_checks(stated: Mapping[str, str], profile_values: Mapping[str, int]) -> list[str]:
    """Slurm drains a node that has less than its line says. If that is turned off, the values may be too high."""
    takes_any = "config_override" in stated.get("slurmdparameters", "").lower() or stated.get("fastschedule") == "2"
    takes_less_memory = "node_reg_mem_percent" in stated.get("slurmctldparameters", "").lower()
    unverified = {"cpus": takes_any and "sockets" not in profile_values, "memory": takes_any or takes_less_memory}
    return [check for check, is_unverified in unverified.items() if is_unverified]


def _conf_from_other_files(original: Original) -> Conf:
    """Without a slurm.conf, the nodes are those that the other files name."""
    pairs = [pair for kind in (GRES, TOPOLOGY) for line in original.lines(kind) for pair in line.pairs]
    names = [name for key, value in pairs if key.lower() in ("nodename", "nodes") for name in expand(value)]
    names += [name for check in original.checks for name in check.named_hosts()]
    names = list(filter(is_name, names))
    # If the files name nodes, we cannot know which of them a line without NodeName is for.
    resources = "" if names else ",".join(value for key, value in pairs if key.lower() == "name")
    found = Conf(nodes={name: {"gres": resources} for name in names or [_UNNAMED]})
    for name, entries in devices.Devices(original, found).entries.items():
        found.nodes[name]["gres"] = ",".join(_gres_of(entry) for entry in map(dict, entries) if "name" in entry)
    return found


def _gres_of(entry: dict[str, str]) -> str:
    return ":".join(filter(None, (entry["name"], entry.get("type"), str(devices.count_in(entry)))))
