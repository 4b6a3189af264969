"""Refuse a slurm.conf that gives working nodes more CPUs, memory or GPUs than they have. Slurm would drain them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.conf.resources import resources_of

_UNITS = {"cpus": "CPUs", "memory_mb": "MB of memory", "gpus": "GPUs"}


def overstated_nodes(
    old: Conf, new: Conf, surveys: Mapping[str, Mapping[str, Any]], working: Collection[str]
) -> Iterator[str]:
    """A node that already has too little, as after the loss of a DIMM, does not block the change."""
    nodes = defaultdict(list)
    for node in sorted(surveys.keys() & new.nodes.keys()):
        claims, survey = _claims(old, node), surveys[node]
        fitted = node in working if claims is None else not _shortfalls(claims, survey)
        for shortfall in _shortfalls(_claims(new, node) or {}, survey) if fitted else ():
            nodes[shortfall].append(node)
    for shortfall, names in nodes.items():
        yield (f"Slurm would drain {fold(names)}: {names[0]} {shortfall}. Correct the profile or slurm_node_settings.")


def _claims(conf: Conf, node: str) -> dict[str, int] | None:
    """What the file says that the node has. None if its line is missing or invalid, as it may be in a site's file."""
    try:
        resources = resources_of(conf.nodes[node])
    except (KeyError, UserError):
        return None
    if "config_overrides" in conf.settings.get("slurmdparameters", "").lower():
        return {"gpus": resources.gpu_count}  # slurmd still needs their device files
    return {"cpus": resources.threads, "memory_mb": resources.memory_mb, "gpus": resources.gpu_count}


def _shortfalls(claims: Mapping[str, int], survey: Mapping[str, Any]) -> list[str]:
    return [
        f"has {survey[what]} {_UNITS[what]}, not {claim}"
        for what, claim in claims.items()
        if claim > survey.get(what, claim)
    ]
