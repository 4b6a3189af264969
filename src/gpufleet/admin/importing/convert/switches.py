"""Convert topology.conf to each node's slurm_switch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from gpufleet.admin.importing.messages import Message
from gpufleet.admin.slurm.node import is_name
from gpufleet.admin.slurm.render import TOP_SWITCH
from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm.conf.syntax import Line

_Parents = dict[str, str]


class NoTreeError(Exception):
    def __init__(self, line: Line, cause: str) -> None:
        self.message = Message(line, cause)


def paths(lines: Iterable[Line], nodes: Collection[str]) -> dict[str, str]:
    """slurm_switch can only describe each node's position in a tree."""
    switches = _switches(lines)
    leaves, parents = _parents(switches, "nodes", nodes), _parents(switches, "switches", switches)
    first, branches = next(iter(switches.values())), set(parents.values())
    if unplaced := [node for node in nodes if node not in leaves]:
        raise NoTreeError(first, f"no switch has {fold(unplaced)}")
    by_leaf = {leaf: _path(leaf, parents, switches[leaf]) for leaf in dict.fromkeys(leaves.values())}
    for name, line in switches.items():
        if (name in by_leaf) == (name in branches):
            raise NoTreeError(line, f"{name} has both nodes and switches below it, or neither")
    return {node: by_leaf[leaf] for node, leaf in leaves.items()}


def _switches(lines: Iterable[Line]) -> dict[str, Line]:
    switches: dict[str, Line] = {}
    for line in lines:
        (kind, name), *pairs = line.pairs
        others = [key for key, _ in pairs if key.lower() not in ("nodes", "switches")]
        if kind.lower() != "switchname" or others:
            raise NoTreeError(
                line, f"slurm_switch cannot express {others[0] if kind.lower() == 'switchname' else kind}"
            )
        if not is_name(name) or switches.setdefault(name, line) is not line:
            raise NoTreeError(line, f"{name} is not a valid switch name, or is defined twice")
    return switches


def _parents(switches: Mapping[str, Line], below: str, known: Collection[str]) -> _Parents:
    parents: _Parents = {}
    for name, line in switches.items():
        children = [child for key, value in line.pairs if key.lower() == below for child in expand(value)]
        if undefined := [child for child in children if child not in known]:
            raise NoTreeError(line, f"no line defines {fold(undefined)}")
        if shared := [child for child in children if parents.setdefault(child, name) != name]:
            raise NoTreeError(line, f"{fold(shared)} would be connected to two switches")
    return parents


def _path(leaf: str, parents: _Parents, line: Line) -> str:
    path = [leaf]
    while path[0] in parents:
        if parents[path[0]] in path:
            raise NoTreeError(line, f"the switches above {leaf} form a loop")
        path.insert(0, parents[path[0]])
    if len(path) == 1:
        raise NoTreeError(line, f"{leaf} has no switch above it, and gpufleet would add one")
    return leaf if path == [TOP_SWITCH, leaf] else "/".join(path)
