"""Build the partitions from slurm_partitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.admin.slurm.node import Node, check_name
from gpufleet.admin.slurm.settings import SlurmSettings, checked_pairs, merged
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import Conf, parse

Groups = Mapping[str, Sequence[str]]

_KEYS = ("groups", "node_sets", "default", "settings")


@dataclass(frozen=True)
class Partition:
    name: str
    nodes: Sequence[Node]
    listing: str  # its Nodes in slurm.conf
    default: bool
    settings: SlurmSettings


def from_inventory(wanted: Any, nodes: Sequence[Node], groups: Groups, settings: SlurmSettings) -> list[Partition]:
    """`settings` are the site's for slurm.conf, which may define node sets."""
    if not wanted:
        kinds = {"gpu": [n for n in nodes if n.resources.gpus], "cpu": [n for n in nodes if not n.resources.gpus]}
        default = "gpu" if kinds["gpu"] else "cpu"
        return [
            Partition(name, members, fold(node.name for node in members), name == default, {})
            for name, members in kinds.items()
            if members
        ]
    by_name = {node.name: node for node in nodes}
    conf = _with_node_sets(nodes, settings)
    partitions = [_partition(name, entry, by_name, groups, conf, len(wanted) == 1) for name, entry in wanted.items()]
    defaults = [partition.name for partition in partitions if partition.default]
    if len(defaults) > 1:
        raise UserError(f"slurm_partitions: {' and '.join(defaults)} are each marked as the default. Mark only one.")
    if not defaults and not all("default" in entry for entry in wanted.values()):
        raise UserError(
            "slurm_partitions: none is the default. Give one `default: true`, "
            "or give each `default: false` if every job must name its partition."
        )
    return partitions


def _with_node_sets(nodes: Sequence[Node], settings: SlurmSettings) -> Conf:
    node_sets = merged({}, {key: value for key, value in settings.items() if key.lower() == "nodeset"})
    # Only a node set needs the nodes' features.
    defined = {node.name: parse(node.definition).settings if node_sets else {} for node in nodes}
    return Conf(nodes=defined, others=parse("\n".join(node_sets)).others)


def _partition(name: str, entry: Any, nodes: Mapping[str, Node], groups: Groups, conf: Conf, alone: bool) -> Partition:
    where = f"slurm_partitions.{name}"
    check_name(name, "a partition's name")
    _check_form(entry, where)
    hosts, node_sets = _hosts(entry.get("groups", []), groups, where), list(map(str, entry.get("node_sets", [])))
    for node_set in node_sets:
        if conf.sets_in(node_set) != [node_set]:
            raise UserError(
                f"{where}: there is no node set {node_set!r}. Use ALL, or add it to NodeSet in slurm_settings."
            )
    listing = "ALL" if "ALL" in node_sets else ",".join(filter(None, [*node_sets, fold(hosts)]))
    members = dict.fromkeys([*hosts, *(conf.members(listing) if node_sets else ())])
    if not_compute := [host for host in members if host not in nodes]:
        raise UserError(f"{where}: {fold(not_compute)} must be in the group compute to run jobs.")
    reserved = {"partitionname": "the partition's name", "nodes": f"{where}.groups", "default": f"{where}.default"}
    settings = checked_pairs(entry.get("settings", {}), f"{where}.settings", reserved)
    return Partition(name, [nodes[host] for host in members], listing, entry.get("default", alone), settings)


def _check_form(entry: Any, where: str) -> None:
    lists = [entry[key] for key in ("groups", "node_sets") if key in entry] if isinstance(entry, Mapping) else []
    if not lists or not all(isinstance(each, list) for each in lists):
        raise UserError(f"{where} names no groups. Write it like {{groups: [compute], default: true}}.")
    for key in entry:
        if key not in _KEYS:
            raise UserError(
                f"{where}: unknown key {key!r}. Use groups, node_sets, default, or settings for Slurm's own keys."
            )
    if not isinstance(entry.get("default", False), bool):
        raise UserError(f"{where}: default is {entry['default']!r}. Make it true or false.")


def _hosts(names: Sequence[Any], groups: Groups, where: str) -> list[str]:
    for group in map(str, names):
        if group not in groups:
            raise UserError(f"{where}: the inventory has no group {group!r}. Correct the name or add the group.")
    hosts = [host for group in names for host in groups[str(group)]]
    if names and not hosts:
        raise UserError(f"{where}: its groups have no host. Add one, or write `groups: []` for an empty partition.")
    return hosts
