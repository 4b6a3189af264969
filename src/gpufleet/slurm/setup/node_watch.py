"""Find the nodes that a change took out of service, and resume them once it is undone. This runs on the controller.

Slurm drains a node that has less hardware than slurm.conf says. It stays drained after slurm.conf is corrected.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.stored import Format
from gpufleet.common.systemd import is_active
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.nodes import Node, read_nodes, resume
from gpufleet.slurm.setup.conf_files import installed_files

# Written before the change, so that the next run can finish one that was interrupted.
_PATH = Path("/var/lib/gpufleet/slurm/watched-nodes.json")
_FORMAT = Format("nodes watched through a change of Slurm", 1)

_REGISTRATION_REASON = re.compile(r"Low (?:CPUs|RealMemory|TmpDisk|socket\*core)|gres/\S+ |Could not unpack gres")
_INVALID_TIMEOUT_S = 5
_NOT_RESPONDING_TIMEOUT_S = 20
_WORKING_TIMEOUT_S = 60


@dataclass(frozen=True)
class Watched:
    worked: bool  # false for a node that is new, or did not answer before the change
    reason: str = ""  # Slurm's, once it has drained the node

    def is_drained_by_us(self, node: Node) -> bool:
        if self.reason:
            return node.is_out_for(self.reason)
        return node.is_drained and _REGISTRATION_REASON.match(node.reason) is not None


def watch_nodes(request: Mapping[str, Any]) -> dict[str, Any]:
    """Note the nodes that are in service. Others are left alone, unless an earlier run drained them."""
    if Changes(request).check_mode:
        return {"changed": False}
    watched, nodes = _load(), {}
    with suppress(SlurmError):
        nodes = read_nodes() if is_active("slurmctld") else {}
    known = nodes or parse(installed_files().get("slurm.conf", "")).nodes
    watched.update({name: Watched(worked=False) for name in parse(request["conf"]).nodes if name not in known})
    watched.update({name: Watched(node.is_usable) for name, node in nodes.items() if not node.is_out_of_service})
    _save(watched)
    return {"changed": False}


def settle_nodes(request: Mapping[str, Any]) -> dict[str, Any]:
    """Resume the nodes that are right again, and name those that were lost. The `awaited` get time to register."""
    watched, awaited = _load(), set(request["awaited"])
    nodes = _registered(awaited, watched)
    ours = {name: was for name, was in watched.items() if name in nodes and was.is_drained_by_us(nodes[name])}
    resumed = [name for name in ours if "INVALID_REG" not in nodes[name].flags and not _is_not_responding(nodes[name])]
    for name in resumed:
        resume(name)
    still_out = {name: replace(was, reason=was.reason or nodes[name].reason) for name, was in ours.items()}
    still_out = {name: was for name, was in still_out.items() if name not in resumed}
    _save(still_out)
    unusable = {name: node for name, node in nodes.items() if not node.is_usable and name not in resumed}
    lost = [name for name, was in still_out.items() if was.worked or len(unusable) == len(nodes)]
    lost += [name for name in awaited & unusable.keys() if _has_stopped_responding(nodes[name], watched.get(name))]
    return {
        "unusable": {name: f"{node.full_state} {node.reason}".strip() for name, node in unusable.items()},
        "resumed": resumed,
        "lost": lost,
    }


def _registered(awaited: set[str], watched: Mapping[str, Watched]) -> dict[str, Node]:
    started = time.monotonic()
    while True:
        nodes = read_nodes()
        wait_s = max((_wait_s(nodes[name], watched.get(name)) for name in awaited & nodes.keys()), default=0)
        if time.monotonic() >= started + wait_s:
            return nodes
        time.sleep(0.5)


def _wait_s(node: Node, watched: Watched | None) -> float:
    if _has_stopped_responding(node, watched):
        return _WORKING_TIMEOUT_S
    if _is_not_responding(node):
        return _NOT_RESPONDING_TIMEOUT_S
    return _INVALID_TIMEOUT_S if watched and "INVALID_REG" in node.flags else 0


def _is_not_responding(node: Node) -> bool:
    return node.state == "UNKNOWN" or "NOT_RESPONDING" in node.flags


def _has_stopped_responding(node: Node, watched: Watched | None) -> bool:
    return bool(watched and watched.worked) and _is_not_responding(node) and not (node.is_drained or node.is_rebooting)


def _load() -> dict[str, Watched]:
    if not _PATH.exists():
        return {}
    return _FORMAT.load(_PATH, lambda record: {name: Watched(**was) for name, was in record["nodes"].items()})


def _save(watched: Mapping[str, Watched]) -> None:
    _FORMAT.save(_PATH, {"nodes": {name: asdict(was) for name, was in watched.items()}}, make_folder=True)
