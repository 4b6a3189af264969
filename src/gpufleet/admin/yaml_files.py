"""Read YAML within limits, and refuse a key that is given twice."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gpufleet.admin.inventory.written import load_as_typed
from gpufleet.common.inputs import read_text
from gpufleet.common.structured import MAX_DEPTH, TOO_DEEP
from gpufleet.errors import UserError

MAX_YAML_CHARACTERS = 4 * 2**20  # with its aliases written out


def read_yaml(path: str | Path, place: tuple[str, ...] = ()) -> Any:
    """`place` is the file's name in as_typed.py."""
    text = read_text(path, MAX_YAML_CHARACTERS)
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _check_yaml(path, yaml.parse(text, loader))
        return load_as_typed(text, place, str(path))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        is_tab = "\t" in "".join(text.split("\n")[line : line + 1])
        cause = f"{error.problem}{' (the line holds a tab)' if is_tab else ''}"
        raise UserError(f"{path}, line {line + 1}: not valid YAML: {cause}. Correct it and run again.") from error
    except (yaml.YAMLError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path}: not valid YAML: {cause}. Correct it and run again.") from error


@dataclass
class _Node:
    anchor: str | None = None
    keys: set[str] | None = None  # of a mapping
    size: int = 1
    height: int = 0
    children: int = 0


def _check_yaml(path: str | Path, events: Iterable[Any]) -> None:
    """Measure the document from the parser's events, before anything is built."""
    unfinished, anchored = [_Node()], dict[str, _Node]()
    for event in events:
        place = f"{path}, line {event.start_mark.line + 1}"
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append(_Node(event.anchor, set() if isinstance(event, yaml.MappingStartEvent) else None))
            node = _Node()
        elif isinstance(event, yaml.CollectionEndEvent):
            node = _adopted(unfinished.pop(), unfinished[-1], anchored)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == parent.anchor for parent in unfinished):
                raise UserError(f"{place}: the alias *{event.anchor} is inside its own anchor. Write it out.")
            node = _adopted(anchored.get(event.anchor or "", _Node()), unfinished[-1], {})
        elif isinstance(event, yaml.ScalarEvent):
            _note_key(place, event.value, unfinished[-1])
            node = _adopted(_Node(event.anchor, size=len(event.value) + 1), unfinished[-1], anchored)
        else:
            continue
        if len(unfinished) - 1 + node.height > MAX_DEPTH:
            raise UserError(f"{place}: {TOO_DEEP}. Is it the right file?")
        if unfinished[-1].size > MAX_YAML_CHARACTERS:
            raise UserError(f"{place}: its aliases make it over {MAX_YAML_CHARACTERS:,} characters long. Use fewer.")


def _adopted(node: _Node, parent: _Node, anchored: dict[str, _Node]) -> _Node:
    if node.anchor:
        anchored[node.anchor] = node
    parent.size += node.size
    parent.height = max(parent.height, node.height + 1)
    parent.children += 1
    return node


def _note_key(place: str, text: str, parent: _Node) -> None:
    if parent.keys is not None and parent.children % 2 == 0 and text != "<<":
        if text in parent.keys:
            raise UserError(f"{place}: {text!r} is given twice, and only the last would count. Keep one.")
        parent.keys.add(text)
