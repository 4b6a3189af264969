"""Warn about what looks wrong across several lines. The import still keeps it as Slurm reads it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

from gpufleet.admin.importing.convert import devices
from gpufleet.admin.importing.convert.devices import Devices
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.file_kinds import GRES, SLURM
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.importing.review import line_warnings
from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.meaning import OLDER_CONTROLLER_KEYS, default_partitions, ignored_keys, layout_of
from gpufleet.slurm.conf.model import Pairs
from gpufleet.slurm.conf.values import normal, whole_number
from gpufleet.slurm.times import minutes_of


def warnings(original: Original, listed: Devices) -> Iterator[Message]:
    yield from line_warnings.warnings(original)
    yield from _repeated(original, original.cgroup)
    if original.has(SLURM):
        yield from _repeated(original, original.conf.settings)
        yield from _of_settings(original)
        yield from _of_partitions(original)
        yield from _of_each(original, "partitionname", original.conf.partitions, _of_partition)
        yield from _of_each(original, "nodename", original.conf.nodes, _of_node)
    if original.has(SLURM) and original.has(GRES):
        yield from _of_devices(original, listed)


def _repeated(original: Original, settings: Pairs) -> Iterator[Message]:
    for key in settings:
        *earlier, last = original.places(key)
        for line in earlier:
            if key in keys.REPEATED - {"slurmctldhost"}:
                yield Message(last, f"Slurm before 24.05 runs only the last {original.spelling(key)}.")
            elif key not in keys.REPEATED and line.pairs[0][1] != last.pairs[0][1]:
                yield Message(line, f"{original.spelling(key)} is set again in {last}, and Slurm uses that value.")


def _of_settings(original: Original) -> Iterator[Message]:
    settings = original.conf.settings
    ignored = {key: "slurmctldhost" for key in OLDER_CONTROLLER_KEYS if {key, "slurmctldhost"} <= settings.keys()}
    for key, winner in {**ignored, **ignored_keys(settings)}.items():
        yield Message(
            original.place(key), f"Slurm ignores {keys.spelling(key)} because {keys.spelling(winner)} is set."
        )
    if "clustername" not in settings:
        yield Message(
            original.place("clustername"), "it has no ClusterName. Set slurm_cluster_name to the cluster's name."
        )
    if f"{settings.get('statesavelocation')}/".startswith(("/tmp/", "/run/", "/var/run/")):
        yield Message(
            original.place("statesavelocation"), "a reboot may empty StateSaveLocation, which ends every job."
        )


def _of_partitions(original: Original) -> Iterator[Message]:
    conf = original.conf
    marked = default_partitions(conf)
    for name in marked if len(marked) > 1 else ():
        text = f"{' and '.join(marked)} are each marked as the default partition. Slurm uses the last, {marked[-1]}."
        yield Message(original.place("partitionname", name), text)
    if conf.partitions and not marked:
        place = original.place("partitionname", next(iter(conf.partitions)))
        yield Message(place, "no partition is the default, so every job must name one.")
    placed = {node for pairs in conf.partitions.values() for node in conf.members(pairs.get("nodes", ""))}
    idle = [name for name in conf.nodes if name not in placed]
    text = f"no partition has {fold(idle)}, so no job runs there."
    yield from (Message(original.place("nodename", name), text) for name in idle)


def _of_each(
    original: Original, kind: str, things: Mapping[str, Pairs], check: Callable[[Original, Pairs], Iterator[str]]
) -> Iterator[Message]:
    for name, pairs in things.items():
        *earlier, place = original.places(kind, name)
        if earlier:
            yield Message(place, f"this repeats {earlier[0]}, so Slurm does not start.")
        yield from (Message(place, text) for text in check(original, pairs))


def _of_partition(original: Original, pairs: Pairs) -> Iterator[str]:
    conf = original.conf
    if undefined := [name for name in conf.members(pairs.get("nodes", "")) if name not in conf.nodes]:
        yield f"no NodeName line defines {fold(undefined)}, so Slurm does not start."
    for key, winner in ignored_keys(pairs).items():
        yield f"Slurm ignores {keys.spelling(key)} because {keys.spelling(winner)} is set."
    if minutes_of(pairs.get("maxtime", "")) < minutes_of(pairs.get("defaulttime", "")) < math.inf:
        yield "DefaultTime is longer than MaxTime."
    if pairs.get("alternate", "") not in ("", *conf.partitions):
        yield f"Alternate names {pairs['alternate']}, which is not a partition."


def _of_node(original: Original, node: Pairs) -> Iterator[str]:
    settings, cpus = original.conf.settings, layout_of(node)["cpus"]
    if "cpus" in node and whole_number(node["cpus"]) != cpus:
        yield f"CPUs={node['cpus']} is not the number of sockets, cores or threads, so Slurm uses {cpus}."
    if "realmemory" not in node and "memory" in settings.get("selecttypeparameters", "").lower():
        yield "without RealMemory, Slurm assumes that this node has 1 MB of memory."
    if 0 < (whole_number(node.get("realmemory", "")) or 1) <= (whole_number(node.get("memspeclimit", "")) or 0):
        yield "Slurm ignores MemSpecLimit, as it is not below RealMemory."
    kinds = {item.partition(":")[0] for item in normal("gres", node.get("gres", "").lower()).split(",")} - {""}
    if unlisted := sorted(kinds - set(settings.get("grestypes", "").lower().split(","))):
        yield f"GresTypes lacks {', '.join(unlisted)}, so no job can ask for it."


def _of_devices(original: Original, listed: Devices) -> Iterator[Message]:
    nodes = original.conf.nodes
    for line in original.lines(GRES):
        key, value = line.pairs[0]
        names = expand(value) if key.lower() == "nodename" and "maxnodecount" not in original.conf.settings else []
        if undefined := [name for name in names if name not in nodes]:
            yield Message(line, f"slurm.conf has no node {fold(undefined)}, so nothing is imported for it.")
        resource = next((value.lower() for key, value in line.pairs if key.lower() == "name"), "")
        if idle := [name for name in names if name in nodes and resource not in nodes[name].get("gres", "").lower()]:
            yield Message(line, f"the Gres of {fold(idle)} in slurm.conf has no {resource}, so no job gets it.")
    different = list(devices.miscounted(original.conf, listed))
    text = f"gres.conf does not give {fold(different)} as many GPUs as Gres does."
    yield from (Message(original.place("nodename", name), text) for name in different)
