"""Write docs/reference.md from the specs of the roles' and the playbooks' variables. `make reference` runs this."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gpufleet.admin import shipped
from gpufleet.admin.yaml_files import read_yaml
from gpufleet.common.files import write_atomically

_OPENING = """\
# Reference of variables

`make reference` writes this page from `roles/*/meta/argument_specs.yml` and `meta/variables.yml`. Set a variable in the
inventory, or for one run with `-e`. `gpufleet COMMAND --help` describes the commands.
"""
_TABLE_HEAD = "| Variable | Type | Default | Meaning |\n|---|---|---|---|"
_CODE_OR_MARKUP = re.compile(r"(`[^`]*`)|[*<]")


def page(root: Path) -> str:
    of_roles = {path.parents[1].name: _specs(path) for path in sorted(root.glob("roles/*/meta/argument_specs.yml"))}
    of_playbooks = {name: {"main": spec} for name, spec in _specs(root / "meta/variables.yml").items()}
    contents: list[str] = []
    sections: list[str] = []
    for kind, specs in (("Roles", of_roles), ("Playbooks", of_playbooks)):
        texts = {name: text for name, entries in specs.items() if (text := _section(name, entries))}
        contents.append(f"{kind}: {', '.join(map(_link, texts))}\n")
        sections += texts.values()
    return "\n".join([_OPENING, *contents, *sections])


def _specs(path: Path) -> Any:
    return read_yaml(path)["argument_specs"]


def _link(heading: str) -> str:
    return f"[{heading}](#{heading.replace('.', '')})"


def _section(heading: str, entries: Mapping[str, Any]) -> str:
    options = {name: option for entry in entries.values() for name, option in (entry.get("options") or {}).items()}
    if not options:
        return ""
    about = f"{entries['main']['short_description']}. {_prose(entries['main'].get('description', ''))}".rstrip()
    return "\n".join([f"## {heading}\n\n{about}\n", _TABLE_HEAD, *_rows(options, ""), ""])


def _rows(options: Mapping[str, Any], parent: str) -> Iterator[str]:
    for name, option in options.items():
        kind = option["type"] + (f" of {option['elements']}" if "elements" in option else "")
        default = _code(option["default"]) if "default" in option else "required" if option.get("required") else ""
        meaning = _prose(option["description"])
        if "choices" in option:
            meaning += f" Choices: {', '.join(map(_code, option['choices']))}."
        if option.get("no_log"):
            meaning += " A secret."
        cells = (f"`{parent}{name}`", kind, default, meaning)
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        yield from _rows(option.get("options", {}), f"{parent}{name}{'[]' if 'elements' in option else ''}.")


def _prose(description: str | list[str]) -> str:
    text = description if isinstance(description, str) else " ".join(description)
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", " ".join(text.split()))


def _code(value: Any) -> str:
    """As it would be typed in YAML."""
    is_bare = isinstance(value, str) and re.fullmatch(r"(?!(?:no|yes|on|off|true|false)$)[A-Za-z/][\w./-]*", value)
    return f"`{value if is_bare else json.dumps(value, ensure_ascii=False)}`"


if __name__ == "__main__":
    write_atomically(shipped.root() / "docs/reference.md", page(shipped.root()))
