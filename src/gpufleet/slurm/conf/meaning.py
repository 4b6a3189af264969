"""What a set of Slurm's files means, whatever their order, case and spelling, and without Slurm's own defaults."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpufleet.hostlist import expand, fold
from gpufleet.slurm.conf import defaults, keys
from gpufleet.slurm.conf.model import Conf, Files, Pairs, parse
from gpufleet.slurm.conf.syntax import lines
from gpufleet.slurm.conf.values import normal

_OLDER_CONTROLLER_KEYS = ("controlmachine", "controladdr", "backupcontroller", "backupaddr")


class Thing(NamedTuple):
    """What settings belong to: a node, a partition or a switch, or with no kind and name, the whole file."""

    file: str
    kind: str = ""  # like nodename
    name: str = ""


SLURM_CONF, CGROUP_CONF = Thing("slurm.conf"), Thing("cgroup.conf")

Meaning = dict[Thing, Pairs]


def meaning_of(files: Files, release: Sequence[int] = ()) -> Meaning:
    """The files have each Include replaced by its lines. A missing one means what an empty one does."""
    conf = parse(files.get("slurm.conf", ""))
    return {
        SLURM_CONF: settings_of(conf, release),
        CGROUP_CONF: _stated(parse(files.get("cgroup.conf", "")).settings, defaults.CGROUP),
        **{Thing("slurm.conf", "nodename", name): node_of(name, node) for name, node in conf.nodes.items()},
        **dict(_partitions(conf)),
        **dict(_others(conf)),
        **dict(_devices(files.get("gres.conf", ""), conf)),
        **dict(_switches(files.get("topology.conf", ""))),
    }


def default_of(thing: Thing, key: str, release: Sequence[int] = ()) -> str:
    """Empty if Slurm has none, or it is not known."""
    tables = {"nodename": defaults.NODE, "partitionname": defaults.PARTITION}
    if thing.file == "slurm.conf":
        table = tables.get(thing.kind, {}) if thing.kind else defaults.of_slurm_conf(release)
    else:
        table = defaults.CGROUP if thing == CGROUP_CONF else {}
    return table.get(key, "NO" if key in keys.YES_OR_NO else "")


def settings_of(conf: Conf, release: Sequence[int] = ()) -> Pairs:
    settings = {key: value for key, value in conf.settings.items() if key not in _OLDER_CONTROLLER_KEYS}
    settings["slurmctldhost"] = "\n".join(conf.controllers)
    return _stated(settings, defaults.of_slurm_conf(release))


def node_of(name: str, node: Pairs) -> Pairs:
    stated = {key: value for key, value in node.items() if key != "socketsperboard"}
    unsaid = {"nodehostname": name, "nodeaddr": node.get("nodehostname", name), **defaults.NODE}
    return _stated({**stated, **{key: str(count) for key, count in layout_of(node).items()}}, unsaid)


def layout_of(node: Mapping[str, str]) -> dict[str, int]:
    """Slurm works out what a line leaves out, and replaces a number of CPUs that fits no count of it."""

    def count(key: str) -> int:
        return int(node[key]) if node.get(key, "").isdecimal() else 0

    boards, cores, threads = (count(key) or 1 for key in ("boards", "corespersocket", "threadspercore"))
    by_cpus = 0 if count("cpus") % (cores * threads) else count("cpus") // (cores * threads)
    sockets = boards * count("socketsperboard") or count("sockets") or by_cpus or boards
    fits = count("cpus") in (sockets, sockets * cores)
    return {
        "boards": boards if boards <= sockets else 1,
        "sockets": sockets,
        "corespersocket": cores,
        "threadspercore": threads,
        "cpus": count("cpus") if fits else sockets * cores * threads,
    }


def _stated(pairs: Pairs, unsaid: Pairs) -> Pairs:
    values = {key: normal(key, value) for key, value in pairs.items()}
    return {key: value for key, value in values.items() if value != normal(key, unsaid.get(key, ""))}


def _partitions(conf: Conf) -> Iterator[tuple[Thing, Pairs]]:
    """Of several default partitions, Slurm takes the last."""
    default = [name for name, pairs in conf.partitions.items() if normal("default", pairs.get("default", ""))][-1:]
    for name, written in conf.partitions.items():
        pairs = {**written, "default": str(name in default), "nodes": fold(conf.members(written.get("nodes", "")))}
        if priority := pairs.pop("priority", ""):
            pairs = {"priorityjobfactor": priority, "prioritytier": priority, **pairs}
        yield Thing("slurm.conf", "partitionname", name), _stated(pairs, defaults.PARTITION)


def _others(conf: Conf) -> Iterator[tuple[Thing, Pairs]]:
    for (kind, name), pairs in conf.others.items():
        if kind == "downnodes":
            for node in conf.members(name):
                yield Thing("slurm.conf", kind, node), _stated({"state": "DOWN", **pairs}, {})
        else:
            yield Thing("slurm.conf", kind, name), _stated(pairs, {})


def _devices(text: str, conf: Conf) -> Iterator[tuple[Thing, Pairs]]:
    """A line without NodeName is for each node that slurm.conf gives such a resource."""
    everywhere: list[Pairs] = []
    by_node: dict[str, list[Pairs]] = defaultdict(list)
    for line in lines(text):
        pairs = {keys.present_name(key): value for key, value in line.pairs}
        for entries in [by_node[name] for name in expand(pairs.pop("nodename", ""))] or [everywhere]:
            entries.append(pairs)
    for name, node in conf.nodes.items():
        if kinds := {item.partition(":")[0].lower() for item in node.get("gres", "").split(",")} - {""}:
            shared = [entry for entry in everywhere if entry.get("name", "").lower() in {"", *kinds}]
            entries_of_node = tuple(tuple(entry.items()) for entry in (*shared, *by_node[name]))
            yield Thing("gres.conf", "nodename", name), _devices_of_node(entries_of_node)


@functools.lru_cache(maxsize=256)
def _devices_of_node(entries: tuple[tuple[tuple[str, str], ...], ...]) -> Pairs:
    """One line for four files means what four lines do."""
    detection = ""
    files_by_rest: dict[str, list[str]] = defaultdict(list)
    for entry in map(dict, entries):
        detection = entry.pop("autodetect", detection)
        files = expand(entry.pop("file", ""))
        if "cpus" in entry:  # the older name
            entry["cores"] = entry.pop("cpus")
        if entry.get("count") == str(len(files)):
            del entry["count"]
        if "name" in entry:
            order = sorted(entry, key=lambda key: (key != "name", key != "type", key))
            files_by_rest[" ".join(f"{keys.spelt(key)}={normal(key, entry[key])}" for key in order)] += files
    devices = (f"{rest} File={fold(files)}" if files else rest for rest, files in files_by_rest.items())
    return _stated({"autodetect": detection, "devices": "\n".join(sorted(devices))}, {})


def _switches(text: str) -> Iterator[tuple[Thing, Pairs]]:
    for line in lines(text):
        if line.pairs:
            (kind, name), *pairs = ((key.lower(), value) for key, value in line.pairs)
            yield Thing("topology.conf", kind, name), _stated(dict(pairs), {})
