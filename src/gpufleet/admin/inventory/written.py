"""Parse YAML and INI so that each value keeps both its text in the file and the value that Ansible reads."""

from __future__ import annotations

import ast
import re
import shlex
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
GUESSED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "float", "int", "null", "timestamp")}
_VARIABLE_LINE = re.compile(r"\s*(\w+)\s*=\s*(.*?)\s*")
_COMMENT = re.compile(r"\s+#.*")


@dataclass
class Written:
    """A scalar, a list or a mapping, as it is written in a file."""

    text: str = ""
    read: Any = None  # the parser's value, for a scalar
    items: list[Written] = field(default_factory=list)
    pairs: list[tuple[Written, Written]] = field(default_factory=list)

    def gave(self, value: Any) -> bool:
        return bool(self.read == value) and isinstance(self.read, bool) == isinstance(value, bool)

    @cached_property
    def by_key(self) -> dict[Any, tuple[Written, Written]]:
        return {key.read: (key, value) for key, value in self.pairs}


def guess(node: yaml.ScalarNode) -> Any:
    """Return the value that YAML reads from a scalar. A date that does not exist stays text."""
    if node.tag not in GUESSED_TAGS:
        return node.value
    try:
        return yaml.constructor.SafeConstructor().construct_object(node)
    except (KeyError, ValueError):
        return node.value


def in_yaml(text: str) -> dict[tuple[int, int, bool], Written]:
    """Index the values by line, column and "is a scalar". A mapping and its first key have the same position."""
    found: dict[tuple[int, int, bool], Written] = {}

    def add(node: Any) -> Written:
        position = node.start_mark.line + 1, node.start_mark.column + 1, isinstance(node, yaml.ScalarNode)
        if position not in found:  # an alias has the position of its anchor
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


def in_ini(line: str) -> dict[str, Written]:
    """Return the variables on a host's line, or on a line under [group:vars]. Ansible reads their values as Python."""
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
    whole.text = _COMMENT.sub("", text)  # Python reads 12#34 as 12
    return whole
