"""Read one of gpufleet's own YAML files: within limits, with no repeated key, and with each value as it was typed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from gpufleet.admin.inventory import repeated_keys
from gpufleet.admin.inventory.as_typed import Kinds, Place, UnclearValueError
from gpufleet.admin.inventory.written import GUESSED_TAGS, LOADER, guess
from gpufleet.common.inputs import read_text
from gpufleet.common.structured import MAX_DEPTH, TOO_DEEP
from gpufleet.errors import UserError

MAX_YAML_CHARACTERS = 4 * 2**20  # with its aliases expanded


def read_yaml(path: str | Path, place: Place = ()) -> Any:
    """`place` is the file's name in as_typed.py, which says what kind of value each key takes."""
    text = read_text(path, MAX_YAML_CHARACTERS)
    try:
        _check_limits(path, text)
        root = yaml.compose(text, LOADER)
        for cause in repeated_keys.in_document(root):
            raise UserError(f"{path}, {cause}")
        return _Builder(path).build(root, place) if root else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        is_tab = "\t" in "".join(text.split("\n")[line : line + 1])
        cause = f"{error.problem}{' (the line holds a tab)' if is_tab else ''}"
        raise UserError(f"{path}, line {line + 1}: not valid YAML: {cause}. Correct it and run again.") from error
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path}: not valid YAML: {cause}. Correct it and run again.") from error


def _check_limits(path: str | Path, text: str) -> None:
    """Use the parser's events, because building a very deep document would crash libyaml."""
    size = 0
    sizes: dict[str | None, int] = {}  # by anchor
    parents: list[tuple[str | None, int]] = []  # each one's anchor, and the size at its start
    for event in yaml.parse(text, LOADER):
        where = f"{path}, line {event.start_mark.line + 1}"  # type: ignore[union-attr]
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = parents.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor in dict(parents):
                raise UserError(f"{where}: the alias *{event.anchor} is inside its own anchor. Remove the alias.")
            size += sizes.get(event.anchor, 0)
        if len(parents) > MAX_DEPTH:
            raise UserError(f"{where}: {TOO_DEEP}. Is it the right file?")
        if size > MAX_YAML_CHARACTERS:
            raise UserError(f"{where}: its aliases make it over {MAX_YAML_CHARACTERS:,} characters long. Use fewer.")


class _Builder(yaml.constructor.SafeConstructor):
    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self._path, self._kinds = path, Kinds()

    def build(self, node: Any, place: Place, depth: int = 0, is_item: bool = False) -> Any:
        if depth >= MAX_DEPTH and isinstance(node, yaml.CollectionNode):  # only aliases can get this deep
            raise self._error(node, f"{TOO_DEEP}. Is it the right file?")
        if node.tag == "tag:yaml.org,2002:seq":
            return [self.build(item, place, depth + 1, is_item=True) for item in node.value]
        if node.tag != "tag:yaml.org,2002:map":
            return self._scalar(node, partial(self._kinds.value, place, is_item=is_item))
        self.flatten_mapping(node)
        mapping, spellings = {}, dict[Any, str]()
        for key_node, value in node.value:
            key = self._scalar(key_node, partial(self._kinds.key, place))
            if spellings.setdefault(key, key_node.value) != key_node.value:  # like 13 and 013
                raise self._error(key_node, f"{key_node.value} is {spellings[key]} again. Keep only one of them.")
            mapping[key] = self.build(value, (*place, str(key)), depth + 1)
        return mapping

    def _scalar(self, node: Any, as_typed: Callable[[str, Any], Any]) -> Any:
        if node.tag not in {*GUESSED_TAGS, "tag:yaml.org,2002:str"}:
            return self.construct_object(node, deep=True)
        try:
            return as_typed(node.value, guess(node))
        except UnclearValueError as error:
            raise self._error(node, str(error)) from None

    def _error(self, node: Any, message: str) -> UserError:
        return UserError(f"{self._path}, line {node.start_mark.line + 1}: {message}")
