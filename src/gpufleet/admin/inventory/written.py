"""A value as it stands in a YAML or INI file, beside what Ansible's parsers make of it. Only on the admin's machine."""

from __future__ import annotations

import ast
import re
import shlex
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import yaml

from gpufleet.admin.inventory.as_typed import Kinds, Place, UnclearValueError
from gpufleet.errors import UserError

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_GUESSED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "float", "int", "null", "timestamp")}
_VARIABLE_LINE = re.compile(r"\s*(\w+)\s*=\s*(.*?)\s*")
_COMMENT = re.compile(r"\s+#.*")


@dataclass
class Written:
    text: str = ""
    read: Any = None  # of a scalar
    items: list[Written] = field(default_factory=list)
    pairs: list[tuple[Written, Written]] = field(default_factory=list)

    def gave(self, value: Any) -> bool:
        return bool(self.read == value) and isinstance(self.read, bool) == isinstance(value, bool)

    @cached_property
    def by_key(self) -> dict[Any, tuple[Written, Written]]:
        return {key.read: (key, value) for key, value in self.pairs}


def guess(node: yaml.ScalarNode) -> Any:
    """What YAML makes of a scalar. A date that does not exist is text."""
    if node.tag not in _GUESSED_TAGS:
        return node.value
    try:
        return yaml.constructor.SafeConstructor().construct_object(node)
    except (KeyError, ValueError):
        return node.value


def in_yaml(text: str) -> dict[tuple[int, int, bool], Written]:
    """By line, column, and whether it is a scalar, since a mapping begins where its first key does."""
    found: dict[tuple[int, int, bool], Written] = {}

    def add(node: Any) -> Written:
        position = node.start_mark.line + 1, node.start_mark.column + 1, isinstance(node, yaml.ScalarNode)
        if position not in found:  # or else this is an alias
            found[position] = written = Written()
            if isinstance(node, yaml.ScalarNode):
                written.text, written.read = node.value, guess(node)
            elif isinstance(node, yaml.SequenceNode):
                written.items = [add(item) for item in node.value]
            else:
                yaml.constructor.SafeConstructor().flatten_mapping(node)
                written.pairs = [(add(key), add(value)) for key, value in node.value]
        return found[position]

    if root := yaml.compose(text, LOADER):
        add(root)
    return found


def load_as_typed(text: str, place: Place, file: str) -> Any:
    """The document, with gpufleet's settings in it as the admin means them."""
    kinds, constructor = Kinds(), yaml.constructor.SafeConstructor()

    def build(node: Any, place: Place, is_item: bool = False) -> Any:
        if node.tag == "tag:yaml.org,2002:seq":
            return [build(item, place, is_item=True) for item in node.value]
        if node.tag == "tag:yaml.org,2002:map":
            constructor.flatten_mapping(node)
            keys = _distinct([(key, scalar(key, partial(kinds.key, place))) for key, _ in node.value], file)
            return {key: build(value, (*place, str(key))) for key, (_, value) in zip(keys, node.value)}
        return scalar(node, partial(kinds.value, place, is_item=is_item))

    def scalar(node: Any, meant: Callable[[str, Any], Any]) -> Any:
        if node.tag not in {*_GUESSED_TAGS, "tag:yaml.org,2002:str"}:
            return constructor.construct_object(node, deep=True)
        try:
            return meant(node.value, guess(node))
        except UnclearValueError as error:
            raise UserError(f"{file}, line {node.start_mark.line + 1}: {error}") from None

    root = yaml.compose(text, LOADER)
    return build(root, place) if root else None


def _distinct(keys: list[tuple[Any, Any]], file: str) -> list[Any]:
    spelt: dict[Any, str] = {}
    for node, key in keys:
        if spelt.setdefault(key, node.value) != node.value:
            raise UserError(f"{file}, line {node.start_mark.line + 1}: {node.value} is {spelt[key]} again. Keep one.")
    return [key for _, key in keys]


def in_ini(line: str) -> dict[str, Written]:
    """The variables of a host's line, or the one of a line under [group:vars]. Ansible reads them as Python."""
    if variable := _VARIABLE_LINE.fullmatch(line):
        texts = {variable[1]: variable[2]}
    else:
        texts = {name: text for name, _, text in (word.partition("=") for word in shlex.split(line, comments=True)[1:])}
    return {name: _literal(text) for name, text in texts.items()}


def _literal(text: str) -> Written:
    def convert(node: Any) -> Written:
        written = Written(ast.get_source_segment(text, node) or "")
        if isinstance(node, ast.Dict):
            written.pairs = list(zip(map(convert, node.keys), map(convert, node.values)))
        elif isinstance(node, (ast.List, ast.Tuple)):
            written.items = list(map(convert, node.elts))
        else:
            written.read = ast.literal_eval(node)
        return written

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            whole = convert(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError):
        return Written(text, text)
    whole.text = _COMMENT.sub("", text)  # Python takes 12#34 for 12
    return whole
