"""Reduce Slurm's files to their meaning: order, case, older names and Slurm's own defaults make no difference."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.slurm.conf import defaults, gres, keys
from gpufleet.slurm.conf.model import Conf, Files, Pairs, parse
from gpufleet.slurm.conf.syntax import lines
from gpufleet.slurm.conf.values import normal, whole_number

_LAYOUT_KEYS = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore", "cpus")
_WITH_OWN_NAME = re.compile(r"^(.+)\(\1\)$")
OLDER_CONTROLLER_KEYS = ("controlmachine", "controladdr", "backupcontroller", "backupaddr")
# Slurm ignores the first key where the second is there too.
_IGNORED_WITH = {
    **dict.fromkeys(OLDER_CONTROLLER_KEYS, "slurmctldhost"),
    "defmempercpu": "defmempernode",
    "maxmempercpu": "maxmempernode",
    "priorityjobfactor": "priority",
    "prioritytier": "priority",
    "propagateresourcelimits": "propagateresourcelimitsexcept",
}


class Scope(NamedTuple):
    """What a setting applies to: a node, a partition or a switch. With no kind and name, it is the whole file."""

    file: str
    kind: str = ""  # like nodename
    name: str = ""


SLURM_CONF, CGROUP_CONF = Scope("slurm.conf"), Scope("cgroup.conf")

Meaning = dict[Scope, Pairs]


def meaning_of(files: Files, release: Sequence[int] = ()) -> Meaning:
    """The files have each Include replaced by its lines. A missing file counts as empty."""
    conf = parse(files.get("slurm.conf", ""))
    return {
        SLURM_CONF: settings_of(conf, release),
        CGROUP_CONF: _without_defaults(parse(files.get("cgroup.conf", "")).settings, defaults.CGROUP),
        **{Scope("slurm.conf", "nodename", name): node_of(name, node) for name, node in conf.nodes.items()},
        **dict(_partitions(conf)),
        **dict(_others(conf)),
        **dict(_devices(files.get("gres.conf", ""), conf)),
        **dict(_switches(files.get("topology.conf", ""))),
    }


def default_of(scope: Scope, key: str, release: Sequence[int] = ()) -> str:
    """Empty if Slurm has none, or it is not known."""
    tables = {"nodename": defaults.NODE, "partitionname": defaults.PARTITION}
    if scope.file == "slurm.conf":
        table = tables.get(scope.kind, {}) if scope.kind else defaults.of_slurm_conf(release, {})
    else:
        table = defaults.CGROUP if scope == CGROUP_CONF else {}
    return table.get(key, "NO" if key in keys.YES_OR_NO else "")


def settings_of(conf: Conf, release: Sequence[int] = ()) -> Pairs:
    settings = {key: value for key, value in _in_effect(conf.settings).items() if key not in OLDER_CONTROLLER_KEYS}
    settings["slurmctldhost"] = "\n".join(_WITH_OWN_NAME.sub(r"\1", controller) for controller in conf.controllers)
    return _without_defaults(settings, defaults.of_slurm_conf(release, settings))


def node_of(name: str, node: Pairs) -> Pairs:
    values = {key: value for key, value in node.items() if key != "socketsperboard"}
    if memory_mb := whole_number(node.get("realmemory", "")):
        values["realmemory"] = str(memory_mb)
    if (whole_number(node.get("memspeclimit", "")) or 0) >= (memory_mb or 1):
        del values["memspeclimit"]
    implicit = {"nodehostname": name, "nodeaddr": node.get("nodehostname", name), **defaults.NODE}
    return _without_defaults({**values, **{key: str(count) for key, count in layout_of(node).items()}}, implicit)


def layout_of(node: Mapping[str, str]) -> dict[str, int]:
    """Slurm computes missing counts. It also replaces a CPUs that is not the number of sockets, cores or threads."""
    return dict(_layout(*(node.get(key, "") for key in _LAYOUT_KEYS)))


def cores_of(node: Mapping[str, str]) -> int:
    layout = layout_of(node)
    return layout["sockets"] * layout["corespersocket"]


@functools.lru_cache(maxsize=256)
def _layout(*written: str) -> dict[str, int]:
    boards, sockets, per_board, cores, threads, cpus = (whole_number(count) or 0 for count in written)
    boards, cores, threads = boards or 1, cores or 1, threads or 1
    by_cpus = 0 if cpus % (cores * threads) else cpus // (cores * threads)
    sockets = boards * per_board or sockets or by_cpus or boards
    return {
        "boards": boards if boards <= sockets else 1,
        "sockets": sockets,
        "corespersocket": cores,
        "threadspercore": threads,
        "cpus": cpus if cpus in (sockets, sockets * cores) else sockets * cores * threads,
    }


def ignored_keys(pairs: Pairs) -> Pairs:
    """Maps each key that Slurm ignores to the key that Slurm uses instead."""
    return {key: winner for key, winner in _IGNORED_WITH.items() if key in pairs and winner in pairs}


def default_partitions(conf: Conf) -> list[str]:
    """If there are several, Slurm uses the last."""
    return [name for name, pairs in conf.partitions.items() if normal("default", pairs.get("default", ""))]


def _in_effect(pairs: Pairs) -> Pairs:
    ignored = ignored_keys(pairs)
    return {key: value for key, value in pairs.items() if key not in ignored}


def _without_defaults(pairs: Pairs, implicit: Pairs) -> Pairs:
    values = ((key, normal(key, value)) for key, value in pairs.items())
    return {key: value for key, value in values if value != normal(key, implicit.get(key, ""))}


def _partitions(conf: Conf) -> Iterator[tuple[Scope, Pairs]]:
    default = default_partitions(conf)[-1:]
    for name, written in conf.partitions.items():
        listing = written.get("nodes", "")
        pairs = {**_in_effect(written), "default": str(name in default), "nodes": fold(conf.members(listing))}
        if priority := pairs.pop("priority", ""):
            pairs.update(priorityjobfactor=priority, prioritytier=priority)
        if conf.has_dynamic_nodes:  # nodes join while Slurm runs, and get into ALL and the node sets
            pairs["nodeset"] = ",".join(sorted(conf.sets_in(listing)))
        values = _without_defaults(pairs, defaults.PARTITION)
        if "disablerootjobs" in pairs and normal("disablerootjobs", conf.settings.get("disablerootjobs", "")):
            values.setdefault("disablerootjobs", "NO")  # an exception to the cluster's rule
        yield Scope("slurm.conf", "partitionname", name), values


def _others(conf: Conf) -> Iterator[tuple[Scope, Pairs]]:
    for (kind, name), pairs in conf.others.items():
        if kind == "downnodes":
            for node in conf.members(name):
                yield Scope("slurm.conf", kind, node), _without_defaults({"state": "DOWN", **pairs}, {})
        else:
            yield Scope("slurm.conf", kind, name), _without_defaults(pairs, {})


def _devices(text: str, conf: Conf) -> Iterator[tuple[Scope, Pairs]]:
    for name, entries in gres.entries_by_node(lines(text), conf).items():
        if conf.nodes[name].get("gres"):
            yield Scope("gres.conf", "nodename", name), _without_defaults(gres.meaning_of(entries), {})


def _switches(text: str) -> Iterator[tuple[Scope, Pairs]]:
    """The order of blocks decides which of them form a larger one."""
    previous_block = ""
    for line in filter(lambda line: line.pairs, lines(text)):
        (kind, name), *pairs = ((key.lower(), value) for key, value in line.pairs)
        order = {"after": previous_block} if kind == "blockname" else {}
        yield Scope("topology.conf", kind, name), _without_defaults({**dict(pairs), **order}, {})
        previous_block = name if kind == "blockname" else previous_block
