"""Make a hardware profile for each kind of node, and slurm_node_settings for the rest of the node's line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from gpufleet.admin.importing.inventory import Variables, typed
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.slurm.node import is_name, keys_of
from gpufleet.common.grouping import grouped
from gpufleet.hardware import MEMORY_TOLERANCE, Hardware
from gpufleet.slurm.conf.meaning import layout_of, node_of
from gpufleet.slurm.conf.model import Pairs
from gpufleet.slurm.conf.resources import gpus_in
from gpufleet.slurm.conf.values import normal, whole_number

_LAYOUT = ("sockets", "corespersocket", "threadspercore")
_COMPUTED = (*_LAYOUT, "boards", "socketsperboard", "cpus", "realmemory")
_IN_HOSTS_INI = ("nodeaddr", "nodehostname")


def hardware_of(node: Pairs, has_nvidia_gpus: bool, profile_values: Mapping[str, Any]) -> Hardware:
    """NHC's `profile_values` win: NHC has checked them on the node, and slurm.conf only says what jobs may use."""
    stated: dict[str, Any] = {}
    if _has_layout(node):
        counts = map(layout_of(node).get, _LAYOUT)
        stated.update(zip(("sockets", "cores_per_socket", "threads_per_core"), counts))
    if gpus := gpus_in(node.get("gres", "")):
        kind, *other_kinds = {kind for kind, _ in gpus}
        stated["gpu_type"] = kind if is_name(kind) and not other_kinds else ""
        stated["gpus"] = sum(count for _, count in gpus) if has_nvidia_gpus else 0
    memory_mb = max(whole_number(node.get("realmemory", "")) or 0, profile_values.get("memory_mb", 0))
    return Hardware(**{**stated, **profile_values, "memory_mb": memory_mb})


def _has_layout(node: Pairs) -> bool:
    """If a line has only CPUs, Slurm assumes one socket for each CPU."""
    return bool({"sockets", "socketsperboard", "corespersocket"} & node.keys())


def kinds(hardware: Mapping[str, Hardware]) -> Iterator[tuple[Hardware, list[str]]]:
    """Identical machines report slightly different memory. They become one kind, with the smallest size."""
    by_other_hardware = grouped((replace(its, memory_mb=0), name) for name, its in hardware.items())
    for names in by_other_hardware.values():
        found: list[tuple[Hardware, list[str]]] = []
        for name in sorted(names, key=lambda name: hardware[name].memory_mb):
            if not found or hardware[name].memory_mb > found[-1][0].memory_mb * (1 + MEMORY_TOLERANCE):
                found.append((hardware[name], []))
            found[-1][1].append(name)
        yield from found


def name_for(hardware: Hardware, has_gpus: bool) -> str:
    """Like gpu_a100x4_64c_503g. A node may have GPUs that its profile does not count."""
    parts = ["gpu" if has_gpus or hardware.gpus else "cpu", *filter(None, [hardware.gpu_type])]
    if hardware.gpus:
        parts[-1] += f"x{hardware.gpus}"
    if hardware.cpus:
        parts.append(f"{hardware.sockets * hardware.cores_per_socket}c")
    if gigabytes := round(hardware.memory_mb / 1024):
        parts.append(f"{gigabytes}g")
    return "nodes" if parts == ["cpu"] else "_".join(parts)


def as_profile(hardware: Hardware) -> Variables:
    stated = {key: value for key, value in asdict(hardware).items() if value}
    return {key: value for key, value in stated.items() if hardware.cpus or key != "threads_per_core"}


def node_settings(original: Original, node: Pairs, hardware: Hardware) -> Variables:
    """Returns the settings that turn the profile's NodeName line into the original line."""
    wanted = _wanted(node)
    settings: Variables = {}
    for key, ours in keys_of("", hardware, headroom_percent=0).items():
        theirs = wanted.pop(key.lower(), None)
        if theirs is None and ours is not None:
            settings[key] = None
        elif theirs is not None and (ours is None or normal(key.lower(), theirs) != normal(key.lower(), str(ours))):
            settings[key] = typed(theirs)
    if not hardware.memory_mb:
        settings.setdefault("RealMemory", None)
    return {**settings, **{original.spelling(key): typed(value) for key, value in wanted.items()}}


def _wanted(node: Pairs) -> Pairs:
    """Returns the line as Slurm reads it, without the keys that have no effect."""
    meant, layout = node_of("", node), layout_of(node)
    counts = {key: layout[key] for key in _LAYOUT if _has_layout(node) or (key in node and layout[key] > 1)}
    if (
        not _has_layout(node)
        or layout["cpus"] != layout["sockets"] * layout["corespersocket"] * layout["threadspercore"]
    ):
        counts["cpus"] = layout["cpus"]
    if layout["boards"] > 1:
        counts["boards"] = layout["boards"]
    if memory_mb := whole_number(node.get("realmemory", "")):
        counts["realmemory"] = memory_mb
    rest = {key: node[key] for key in node if key in meant and key not in (*_COMPUTED, *_IN_HOSTS_INI)}
    return {**{key: str(count) for key, count in counts.items()}, **rest}
