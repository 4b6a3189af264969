"""Find a key that an inventory's YAML gives twice. Ansible warns, and goes on without the first."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import yaml

from gpufleet.admin.inventory.written import LOADER

# What the values of a mapping are, by what the mapping is. "ours" is anything within one of gpufleet's variables.
_PARTS_OF_A_GROUP = {"children": "groups", "hosts": "hosts", "vars": "variables"}
_VALUES = {"groups": "group", "hosts": "variables", "ours": "ours"}


def repeated(text: str, lists_hosts: bool, ours: Collection[str]) -> Iterator[str]:
    """Of groups, hosts and `ours`, the variables that gpufleet reads. To say the same twice does no harm."""
    try:
        root = yaml.compose(text, LOADER)
    except yaml.YAMLError:  # which Ansible reports
        return
    pending, seen = [(root, "groups" if lists_hosts else "variables")], set()
    while pending:
        node, what = pending.pop()
        if (node, what) in seen:  # an alias
            continue
        seen.add((node, what))
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, what) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            first: dict[str, Any] = {}
            for key, value in node.value:
                if inner := isinstance(key.value, str) and key.value != "<<" and _within(what, key.value, ours):
                    pending.append((value, inner))
                    earlier_key, earlier = first.setdefault(key.value, (key, value))
                    if earlier is not value and _content(earlier) not in ("", _content(value)):
                        lines = f"lines {earlier_key.start_mark.line + 1} and {key.start_mark.line + 1}"
                        yield f"{lines}: {key.value} is given twice, and only the last would count. Make them one."


def _within(what: str, key: str, ours: Collection[str]) -> str | None:
    if what == "variables":
        return "ours" if key in ours else None
    return _PARTS_OF_A_GROUP.get(key) if what == "group" else _VALUES[what]


def _content(node: Any) -> str:
    return str(node.value if isinstance(node, yaml.ScalarNode) else yaml.serialize(node))
