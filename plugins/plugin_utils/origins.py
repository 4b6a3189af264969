"""Find the text that a variable's value was read from, by the file, line and column that Ansible tags it with."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import yaml
from ansible import context
from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from gpufleet.admin.inventory.written import Written, in_ini, in_yaml


class Origins:
    def __init__(self) -> None:
        self.loader = DataLoader()  # replaced by the run's loader, which can open vaults
        self._yaml, self._lines, self._text = cache(self._read_yaml), cache(self._read_lines), cache(self._read)

    def written(self, value: Any, name: str) -> Written | None:
        """None for true and false, which carry no tag, and for what comes from JSON, a script or a calculation."""
        origin = Origin.get_tag(value)
        if not (origin and origin.line_num):
            return None
        is_scalar = not isinstance(value, (Mapping, list))
        # These two shortcuts avoid parsing nearly every host's own file or line.
        if is_scalar and _is_written_as_read(value, name, self._line(origin), origin.col_num):
            return Written(str(value), value)
        if not is_scalar and origin.col_num and _has_only_tagged_parts(value):
            return None
        if origin.col_num:
            position = origin.line_num, origin.col_num, is_scalar
            found = [document[position] for document in self._yaml(origin.path) if position in document]
        else:
            on_the_line = in_ini(self._line(origin))
            found = [on_the_line[name]] if name in on_the_line else list(on_the_line.values())
        fitting = [written for written in found if (written.gave(value) if is_scalar else written.read is None)]
        return fitting[0] if len({written.text for written in fitting}) == 1 else None

    def word_after(self, key: Any) -> str:
        origin = Origin.get_tag(key)
        found = origin and re.search(rf"\b{re.escape(str(key))}\s*[:=]\s*(\w+)", self._line(origin))
        return found[1] if found else ""

    def _line(self, origin: Any) -> str:
        is_known = origin.path and origin.line_num
        return "".join(self._lines(origin.path)[origin.line_num - 1 : origin.line_num]) if is_known else ""

    def _read_yaml(self, path: str | None) -> list[dict[tuple[int, int, bool], Written]]:
        options = context.CLIARGS.get("extra_vars") or ()
        texts = [self._text(path)] if path else [option for option in options if option.startswith("{")]
        try:
            return [in_yaml("".join(text)) for text in texts]  # libyaml takes no tagged text
        except yaml.YAMLError:
            return []

    def _read_lines(self, path: str) -> list[str]:
        return self._text(path).splitlines()

    def _read(self, path: str) -> str:
        try:
            return str(self.loader._get_file_contents(path)[0].decode(errors="replace"))
        except AnsibleError:
            return ""


def _is_written_as_read(value: Any, name: str, line: str, column: int | None) -> bool:
    rest = line[column - 1 :] if column else f" {line}".rpartition(f" {name}=")[2]
    return rest.partition(" ")[0].rstrip(",]}") == str(value)


def _has_only_tagged_parts(container: Any) -> bool:
    """True and false have no tag. Of two keys such as 9.1 and 9.10, YAML keeps only one."""
    keys, items = (container, container.values()) if isinstance(container, Mapping) else ((), container)
    return all(isinstance(key, str) for key in keys) and not any(isinstance(item, bool) for item in items)


def location(*values: Any) -> str:
    """The file and line of the first of these that has any, to begin a message."""
    origin = next(filter(None, map(Origin.get_tag, values)), None)
    if not (origin and origin.path):
        return ""
    return f"{origin.path}, line {origin.line_num}: " if origin.line_num else f"{origin.path}: "
