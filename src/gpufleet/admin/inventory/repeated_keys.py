"""Find keys that a YAML mapping has twice. PyYAML keeps only the last value, and Ansible only warns."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import yaml

from gpufleet.admin.inventory.written import LOADER

# What a mapping's values are, given what the mapping is. "ours" is anything inside one of gpufleet's variables.
_PARTS_OF_A_GROUP = {"children": "groups", "hosts": "hosts", "vars": "variables"}
_VALUES = {"groups": "group", "hosts": "variables", "ours": "ours"}


def in_document(root: Any) -> Iterator[str]:
    """Report every repeated key of a composed document."""
    return (message for message, _, _ in _repeats(root, "ours", ()))


def in_inventory(text: str, lists_hosts: bool, ours: Collection[str]) -> Iterator[str]:
    """Report only the repeats that lose a group, a host or a value of `ours`, the variables that gpufleet reads."""
    try:
        root = yaml.compose(text, LOADER)
    except yaml.YAMLError:  # Ansible reports it
        return
    for message, first, second in _repeats(root, "groups" if lists_hosts else "variables", ours):
        if _content(first) not in ("", _content(second)):
            yield message


def _repeats(root: Any, what: str, ours: Collection[str]) -> Iterator[tuple[str, Any, Any]]:
    """Yield a message and the two values."""
    pending, seen = [(root, what)], set()
    while pending:
        node, what = pending.pop()
        if (node, what) in seen:  # an alias
            continue
        seen.add((node, what))
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, what) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            earlier: dict[str, Any] = {}
            for key, value in node.value:
                if key.value == "<<":
                    pending.append((value, what))
                elif inner := isinstance(key.value, str) and _inside(what, key.value, ours):
                    pending.append((value, inner))
                    if key.value in earlier:
                        first_key, first = earlier[key.value]
                        lines = f"lines {first_key.start_mark.line + 1} and {key.start_mark.line + 1}"
                        cause = f"{key.value} is given twice, and only the last would count"
                        yield f"{lines}: {cause}. Merge them.", first, value
                    earlier[key.value] = key, value


def _inside(what: str, key: str, ours: Collection[str]) -> str | None:
    if what == "variables":
        return "ours" if key in ours else None
    return _PARTS_OF_A_GROUP.get(key) if what == "group" else _VALUES[what]


def _content(node: Any) -> str:
    return str(node.value if isinstance(node, yaml.ScalarNode) else yaml.serialize(node))
