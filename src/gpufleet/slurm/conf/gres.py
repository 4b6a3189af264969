"""Find the lines of gres.conf that apply to each node."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable

from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.model import Conf, Pairs, with_current_names
from gpufleet.slurm.conf.syntax import Line
from gpufleet.slurm.conf.values import normal

# One line, without its NodeName.
Entry = tuple[tuple[str, str], ...]


def entries_by_node(source: Iterable[Line], conf: Conf) -> dict[str, tuple[Entry, ...]]:
    """A line without NodeName is for each node that slurm.conf gives such a resource. AutoDetect's comes first."""
    by_node: dict[str, list[Entry]] = {name: [] for name in conf.nodes}
    kinds = {name: _kinds(node.get("gres", "")) for name, node in conf.nodes.items()}
    detection: list[Entry] = []
    for line in source:
        pairs = with_current_names({key.lower(): value for key, value in line.pairs})
        if "nodename" in pairs:
            names = [name for name in expand(pairs.pop("nodename")) if name in by_node]
        elif "name" in pairs:
            pairs.pop("autodetect", None)  # Slurm ignores it here
            names = [name for name in by_node if pairs["name"].lower() in kinds[name]]
        else:
            names, detection = [], [tuple(pairs.items())] if "autodetect" in pairs else detection
        for name in names:
            by_node[name].append(tuple(pairs.items()))
    return {name: (*detection, *entries) for name, entries in by_node.items()}


def _kinds(gres: str) -> set[str]:
    return {item.partition(":")[0].lower() for item in gres.split(",")}


@functools.lru_cache(maxsize=256)
def meaning_of(entries: tuple[Entry, ...]) -> Pairs:
    """One line with four files means the same as four lines, unless the files share a Count."""
    detection = ""
    previous: Pairs = {}
    devices: list[str] = []
    files_by_rest: dict[str, list[str]] = defaultdict(list)
    for entry in map(dict, entries):
        detection = entry.pop("autodetect", detection)
        if "name" not in entry:
            continue
        files = expand(entry.pop("file", ""))
        if "cpus" in entry:  # the older name
            entry.setdefault("cores", entry.pop("cpus"))
        if "flags" in previous and previous["name"] == entry["name"]:
            entry.setdefault("flags", previous["flags"])
        if entry.get("count") == str(len(files) or 1):
            del entry["count"]
        if files and "count" not in entry:
            files_by_rest[_written(entry)] += files
        else:
            devices.append(_written({**entry, "file": fold(files)}))
        previous = entry
    devices += (f"{rest} File={fold(files)}" for rest, files in files_by_rest.items())
    return {"autodetect": detection, "devices": "\n".join(sorted(devices))}


def _written(entry: Pairs) -> str:
    order = sorted(entry, key=lambda key: (key != "name", key != "type", key))
    return " ".join(f"{keys.spelling(key)}={normal(key, entry[key])}" for key in order if entry[key])
