"""Write variables as YAML with comments. Text is quoted so that neither YAML nor Jinja can change it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from gpufleet.admin.importing.inventory import Commented, Variables

_WIDTH = 120
_TEMPLATE = re.compile(r"\{[{%#]|^#jinja2:")


class Reference(str):
    """The name of another variable, which holds the value."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, _: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("!unsafe", text, '"') if _TEMPLATE.search(text) else dumper.represent_str(text)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Reference, lambda dumper, name: dumper.represent_str(f"{{{{ {name} }}}}"))


def text(variables: Variables, comment: str = "") -> str:
    lines = ["---", *(f"# {line}" for line in comment.splitlines())]
    for position, (name, value) in enumerate(variables.items()):
        entry = list(_entry(name, value, ""))
        stands_apart = position and (len(entry) > 1 or lines[-1].startswith(" "))
        lines += ["", *entry] if stands_apart else entry
    return "".join(f"{line}\n" for line in lines)


def _entry(key: str, value: Any, indent: str) -> Iterator[str]:
    value, comment = value if isinstance(value, Commented) else (value, "")
    start, ending = f"{indent}{_inline(key)}:", f"  # {comment}" if comment else ""
    if isinstance(value, dict) and value:
        yield f"{start}{ending}"
        for inner, item in value.items():
            yield from _entry(inner, item, f"{indent}  ")
    elif isinstance(value, list) and (any(isinstance(item, dict) for item in value) or len(_inline(value)) > _WIDTH):
        yield f"{start}{ending}"
        yield from (f"{indent}  - {_inline(item)}" for item in value)
    else:
        yield f"{start} {_inline(value)}{ending}"


def _inline(value: Any) -> str:
    return _dumped(value, flow=True) if isinstance(value, (dict, list)) else _scalar(value)


@functools.lru_cache(maxsize=1024, typed=True)
def _scalar(value: Any) -> str:
    """Dumps it as the item of a list, because a document with only a scalar gets an end marker."""
    return _dumped([value], flow=False).removeprefix("- ")


def _dumped(value: Any, flow: bool) -> str:
    written: str = yaml.dump(
        value, None, _Dumper, default_flow_style=flow, width=2**30, sort_keys=False, allow_unicode=True
    )
    return written.rstrip("\n")
