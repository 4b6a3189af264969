"""Warn about what looks wrong in the original files. The import still keeps it as Slurm reads it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches

from gpufleet.admin.importing.convert import devices
from gpufleet.admin.importing.convert.devices import Devices
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.importing.read.sources import CGROUP, GRES, SLURM
from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.meaning import default_partitions, ignored_keys, layout_of
from gpufleet.slurm.conf.model import NOT_INHERITED, Pairs
from gpufleet.slurm.conf.syntax import Line
from gpufleet.slurm.conf.values import minutes_of, normal, whole_number

_KNOWN: Mapping[str, Mapping[str, str]] = {
    SLURM: keys.SLURM_CONF,
    CGROUP: keys.CGROUP_CONF,
    GRES: {**keys.GRES_CONF, "nodename": "NodeName"},
    "a node": keys.NODE,
    "a partition": keys.PARTITION,
}
_RECORDS = {"nodename": "a node", "partitionname": "a partition"}
_WORDS_FOR_TIMES = ("INFINITE", "UNLIMITED", "NONE", "-1")
# Keys and plugins, in lower case, that Slurm has dropped.
_REMOVED = {
    "accountingstorageloc": "Remove it",
    "accountingstorejobcomment": "Use AccountingStoreFlags=job_comment",
    "sallocdefaultcommand": "Use LaunchParameters=use_interactive_step",
    "fastschedule": "Remove it; for 2, use SlurmdParameters=config_overrides",
    "accounting_storage/filetxt": "Use slurmdbd, or JobCompType",
    "accounting_storage/mysql": "Use slurmdbd",
    "select/cons_res": "Use select/cons_tres",
}


def about(original: Original, listed: Devices) -> Iterator[Message]:
    for kind in (SLURM, CGROUP, GRES):
        for line in original.lines(kind):
            yield from (Message(line, text) for text in _of_line(kind, line))
    yield from _repeated(original, original.cgroup)
    if original.has(SLURM):
        yield from _repeated(original, original.conf.settings)
        yield from _of_settings(original)
        yield from _of_partitions(original)
        yield from _of_each(original, "partitionname", original.conf.partitions, _of_partition)
        yield from _of_each(original, "nodename", original.conf.nodes, _of_node)
        if original.has(GRES):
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
    yield from (Message(original.place(key), text) for key, text in _ignored(settings).items())
    if "clustername" not in settings:
        yield Message(
            original.place("clustername"), "it has no ClusterName. Set slurm_cluster_name to the cluster's name."
        )
    if f"{settings.get('statesavelocation')}/".startswith(("/tmp/", "/run/", "/var/run/")):
        yield Message(
            original.place("statesavelocation"), "a reboot may empty StateSaveLocation, which ends every job."
        )


def _ignored(pairs: Pairs) -> Pairs:
    return {
        key: f"Slurm ignores {keys.spelling(key)} because {keys.spelling(winner)} is set."
        for key, winner in ignored_keys(pairs).items()
    }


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
    yield from _ignored(pairs).values()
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


def _of_line(kind: str, line: Line) -> Iterator[str]:
    first, name = line.pairs[0][0].lower(), line.pairs[0][1]
    if kind == SLURM and first in _RECORDS:
        kind, pairs = _RECORDS[first], line.pairs[1:]
    elif kind != GRES and first in keys.RECORDS:
        return
    else:
        pairs = line.pairs
    if kind in (SLURM, CGROUP) and len(pairs) > 1:
        yield "Slurm accepts only one setting on such a line."
    for written, value in pairs:
        key = keys.current_name(written)
        if key not in _KNOWN[kind]:
            yield _unknown(written, kind)
        elif removed := _REMOVED.keys() & {key, value.lower()}:
            what = written if key in removed else value
            yield f"newer releases of Slurm no longer have {what}. {_REMOVED[what.lower()]}."
        elif key in keys.TIMES and math.isinf(minutes_of(value)) and value.upper() not in _WORDS_FOR_TIMES:
            yield f"{written}={value} is not a valid time. Write it like 2-12:00:00."
        elif first == "partitionname" and name.upper() == "DEFAULT" and key in NOT_INHERITED:
            yield f"Slurm ignores {written} on a DEFAULT line. Set it on each partition."


@functools.cache
def _unknown(key: str, kind: str) -> str:
    close = get_close_matches(key.lower(), _KNOWN[kind], n=1, cutoff=0.85)
    advice = f"Did you mean {_KNOWN[kind][close[0]]}?" if close else "Remove it, unless your release has it."
    return f"Slurm 22.05 to 26.05 have no key {key} for {kind}. {advice}"
