"""Draft a hardware profile for each group from what most of its nodes have, and name the nodes that differ."""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from gpufleet.admin import writing
from gpufleet.admin.site.existing import GROUPS
from gpufleet.common.hostlist import fold
from gpufleet.common.table import aligned
from gpufleet.common.words import counted
from gpufleet.errors import UserError
from gpufleet.hardware import MEMORY_TOLERANCE, Hardware
from gpufleet.health.collect.figures import gpu_type

Figures = Mapping[str, Any]

_FEWEST_FOR_A_MAJORITY = 3
_NEEDS = {"gpus": ("gpu_model", "pcie_width", "nvlinks", "fabric_manager"), "ports": ("port_rate_gbps",)}


class Draft:
    def __init__(self, group: str, nodes: Mapping[str, Figures]) -> None:
        """Take the majority for each figure separately, because different nodes have different faults."""
        self.group, self.nodes = group, nodes
        self.name = f"{group}_node"  # a profile named `cpu`, like its group, would inherit the shipped one's keys
        keys = dict.fromkeys(key for figures in nodes.values() for key in figures)
        usual = {key: _usual(key, [figures[key] for figures in nodes.values() if key in figures]) for key in keys}
        unused = {key for count, keys in _NEEDS.items() if not usual.get(count) for key in keys}
        self.usual = {key: value for key, value in usual.items() if key not in unused}

    def profile(self) -> dict[str, Any]:
        figures = {**self.usual, "gpu_type": gpu_type(self.usual.get("gpu_model", ""))}
        return {key: figures[key] for key in asdict(Hardware()) if figures.get(key)}

    def differences(self) -> dict[str, list[str]]:
        """Group the nodes that differ from the majority by their differences."""
        found: dict[str, list[str]] = {}
        for node, figures in self.nodes.items():
            odd = [f"{key} {figures[key]}, not {self.usual[key]}" for key in self.usual if self._differs(figures, key)]
            if odd:
                found.setdefault("; ".join(odd), []).append(node)
        return found

    def warnings(self) -> Iterator[str]:
        if len(self.nodes) < _FEWEST_FOR_A_MAJORITY:
            yield f"With {counted(len(self.nodes), 'node')}, a fault may look normal. Compare with what you ordered."
        elif split := [key for key in self.usual if not self._has_majority(key)]:
            yield f"No majority agrees on {', '.join(split)}. Split the group if it holds several kinds of node."
        if Hardware(**self.profile()).cpus != self.usual["cpus"]:
            yield f"Sockets x cores x threads is not {self.usual['cpus']}, the number of CPUs online. Correct them."

    def _differs(self, figures: Figures, key: str) -> bool:
        if key == "memory_mb":
            return bool(abs(figures[key] - self.usual[key]) > self.usual[key] * MEMORY_TOLERANCE)
        return key in figures and figures[key] != self.usual[key]

    def _has_majority(self, key: str) -> bool:
        votes = [not self._differs(figures, key) for figures in self.nodes.values() if key in figures]
        return 2 * sum(votes) > len(votes)


def _usual(key: str, values: list[Any]) -> Any:
    """A tie goes to the higher figure, because a fault lowers a figure."""
    votes: Mapping[Any, int] = Counter(values)
    if key == "memory_mb":  # it varies a little among equal nodes, and slurm.conf needs the lowest value
        values = sorted(values)
        votes = {low: bisect_right(values, low * (1 + MEMORY_TOLERANCE)) - bisect_left(values, low) for low in votes}
    return max(votes, key=lambda value: (votes[value], value))


def groups_to_draft(groups: Mapping[str, Collection[str]], named: Sequence[str]) -> list[str]:
    """No two groups may share a host, because a host has only one profile."""
    members = {name: set(hosts) for name, hosts in groups.items() if hosts}
    taken: dict[str, str] = {}
    for name in named or _likely_groups(members):
        if name not in members:
            raise UserError(f"draft_groups: there is no group {name!r} with hosts. Use {', '.join(sorted(members))}.")
        overlapping = {taken[host] for host in members[name] if host in taken} - {name}
        if not overlapping:
            taken.update(dict.fromkeys(members[name], name))
        elif named:
            raise UserError(f"draft_groups: {min(overlapping)} and {name} share hosts. Name only one of them.")
    return sorted(set(taken.values()))


def _likely_groups(members: Mapping[str, set[str]]) -> list[str]:
    """Return the largest group first. Leave out a group that consists only of the site's smaller groups."""
    own = {name: hosts for name, hosts in members.items() if name not in ("all", *GROUPS)}
    likely = [
        name
        for name, hosts in members.items()
        if name != "all" and hosts != set().union(*(part for part in own.values() if part < hosts))
    ]
    return sorted(likely, key=lambda name: (-len(members[name]), GROUPS.index(name) if name in GROUPS else -1, name))


def as_inventory(drafts: Sequence[Draft]) -> str:
    """Return an inventory file that Ansible reads beside hosts.ini. It adds no host."""
    content = {
        "vars": {"gpufleet_profiles": {draft.name: draft.profile() for draft in drafts}},
        "children": {draft.group: {"vars": {"gpufleet_profile": draft.name}} for draft in drafts},
    }
    if whole := content["children"].pop("all", None):
        content["vars"] |= whole["vars"]
    header = "---\n# Drafted from what most nodes of each group had. From now on, the nodes are held to this.\n"
    return header + yaml.safe_dump({"all": content}, sort_keys=False, allow_unicode=True)


def as_text(drafts: Sequence[Draft], unmeasured: Mapping[str, str], left_out: Collection[str]) -> str:
    """`unmeasured` maps each host that could not be measured to the cause."""
    rows: list[tuple[str, Collection[str], str]] = []
    for draft in drafts:
        differences = draft.differences()
        if alike := draft.nodes.keys() - {node for nodes in differences.values() for node in nodes}:
            rows.append(("alike", alike, f"{len(alike)} of {len(draft.nodes)} measured in {draft.group}"))
        rows += [("differs", nodes, how) for how, nodes in differences.items()]
    if left_out:
        rows.append(("left out", left_out, "in no drafted group; choose the groups with -e draft_groups=A,B"))
    for cause in dict.fromkeys(unmeasured.values()):
        rows.append(("unknown", [host for host in unmeasured if unmeasured[host] == cause], cause))
    table = aligned([(f"{word:10}{fold(hosts)}", text) for word, hosts, text in rows], max_widths={0: 42})
    return "\n".join([*table, *(f"{draft.group}: {text}" for draft in drafts for text in draft.warnings())])


def save(text: str, name: str, sources: Sequence[str], check: bool) -> str:
    """Save the draft, and return a message that says whether Ansible will read it. `sources` are the inventories."""
    inventories = [Path(source).resolve() for source in sources if os.path.exists(source)]  # noqa: PTH110
    folder = next((Path(os.path.relpath(path)) for path in inventories if path.is_dir()), Path())
    option = f"-e draft_file={folder / 'profiles.yml'}"
    if not name:
        return f"To use the draft, run this again with {option}"
    path = Path(name).expanduser()
    if path.suffix not in (".yml", ".yaml"):
        raise UserError(f"{path}: Ansible would not read it as YAML. Give draft_file a name that ends in .yml.")
    if {"group_vars", "host_vars"} & set(path.parts):
        raise UserError(f"{path}: the draft is an inventory, so it has no effect in that folder. Use {option}")
    if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
        raise UserError(f"{path}: exists and differs, so it was left as it is. Give draft_file another name.")
    if check:
        return f"Without --check, the draft goes into {path}."
    writing.add_missing(path.parent, {path.name: writing.File(text.encode())})
    saved = f"The draft is in {path}. Read it before you rely on it."
    if any(path.resolve().is_relative_to(inventory) for inventory in inventories):
        return saved
    return f"{saved}\nThat is outside your inventory. Give both with -i, or the draft has no effect."
