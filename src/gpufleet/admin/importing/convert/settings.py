"""Convert the cluster's settings and partitions. Each gpufleet default that the site does not have becomes null."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpufleet.admin.importing.convert import groups
from gpufleet.admin.importing.inventory import Commented, Inventory, Variables, typed
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.slurm.render import role_settings
from gpufleet.common.hostlist import expand
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.meaning import OLDER_CONTROLLER_KEYS, SLURM_CONF, default_of, default_partitions
from gpufleet.slurm.conf.model import Pairs

# Tasks on the hosts need to know these, so Slurm's default is written out.
_ALWAYS_STATED = ("SlurmUser", "SlurmdSpoolDir", "StateSaveLocation")
_PARTITION_DEFAULTS = {
    "DefCpuPerGPU": "each GPU's share of its node's CPUs",
    "DefMemPerCPU": "each CPU's share of its node's memory",
}


def of_slurm_conf(original: Original, inventory: Inventory) -> Variables:
    name = original.conf.settings.get("clustername", "").lower()
    return {
        **({"slurm_cluster_name": name} if name else {}),
        "slurm_accounting": Commented(False, "gpufleet runs no slurmdbd, and does not change yours."),
        "slurm_pam_adopt": Commented(False, "gpufleet leaves sshd's PAM file as it is."),
        "slurm_pmix": Commented(False, "With true, the hosts get the library for `srun --mpi=pmix` if they lack it."),
        "slurm_memory_headroom_percent": Commented(0, "RealMemory is the profile's memory_mb."),
        "slurm_partitions": _partitions(original, inventory),
        "slurm_settings": _settings(original, inventory.groups["slurm_controller"][0]),
    }


def _settings(original: Original, controller: str) -> Variables:
    conf = original.conf
    elsewhere = ("clustername", "slurmctldhost", *OLDER_CONTROLLER_KEYS)
    settings = _own(original, {key: value for key, value in conf.settings.items() if key not in elsewhere})
    if conf.controllers != [controller]:
        settings = {"SlurmctldHost": _one_or_many(conf.controllers), **settings}
    for (kind, name), pairs in conf.others.items():
        own = _own(original, pairs)
        if "Features" in own:  # a NodeSet line accepts only the older name
            own["Feature"] = own.pop("Features")
        settings.setdefault(keys.spelling(kind), {})[name] = own
    for key in _ALWAYS_STATED:
        settings.setdefault(key, Commented(default_of(SLURM_CONF, key.lower()), "Slurm's default"))
    return _without_our_defaults(settings, {**role_settings("slurm.conf"), **_PARTITION_DEFAULTS})


def of_cgroup_conf(original: Original) -> Variables:
    return _without_our_defaults(_own(original, original.cgroup), role_settings("cgroup.conf"))


def _own(original: Original, pairs: Pairs) -> Variables:
    return {original.spelling(key): _one_or_many(value.split("\n")) for key, value in pairs.items() if value.strip()}


def _one_or_many(values: list[str]) -> Any:
    return typed(values[0]) if len(values) == 1 else values


def _without_our_defaults(settings: Variables, ours: Mapping[str, Any]) -> Variables:
    lacking = {
        key: Commented(None, f"gpufleet's default: {value}") for key, value in ours.items() if key not in settings
    }
    return {**settings, **lacking}


def _partitions(original: Original, inventory: Inventory) -> Variables:
    conf, found = original.conf, {}
    default = default_partitions(conf)[-1:]
    for name, pairs in conf.partitions.items():
        listing = pairs.get("nodes", "")
        node_sets, hosts = conf.sets_in(listing), [host for host in expand(listing) if host in conf.nodes]
        entry: Variables = {"node_sets": node_sets} if node_sets else {}
        if hosts or not node_sets:
            entry["groups"] = groups.groups_for(inventory, hosts, name)
        if name in default or not default:
            entry["default"] = name in default
        if own := _own(original, {key: value for key, value in pairs.items() if key not in ("nodes", "default")}):
            entry["settings"] = own
        found[name] = entry
    return found
