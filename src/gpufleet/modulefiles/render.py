"""Render a modulefile, with the stamp line by which gpufleet recognises its own unedited files."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Mapping

from gpufleet.common.light_typing import NamedTuple
from gpufleet.errors import UserError
from gpufleet.modulefiles.discover import Installation
from gpufleet.modulefiles.model import Library, Retirement

FORMAT = 1
PLACEHOLDER = re.compile(r"@([a-z_]+)@")
CATALOGUE_PLACEHOLDERS = ("root", "lib", "include", "version")
TEMPLATE_PLACEHOLDERS = (
    *CATALOGUE_PLACEHOLDERS,
    *("name", "title", "description", "set_names", "prepend_names", "environment", "build", "caution"),
)
LOG_TAG = "gpufleet-module"

_TCL_ESCAPES = {ord(character): f"\\{character}" for character in '\\"$[]{}'}
_STAMP = re.compile(r"# Written by gpufleet, format ([0-9]+): (.*)")


class Stamp(NamedTuple):
    root: str
    verified: bool
    checksum: str


def environment(entries: Mapping[str, str], installation: Installation) -> dict[str, str]:
    """Fill in the placeholders of a library's `set` or `prepend` for one version."""
    places = _places(installation)
    return {variable: _fill(value, places) for variable, value in entries.items()}


def modulefile(template: str, library: Library, installation: Installation, retirement: Retirement, cuda: int) -> str:
    commands = [
        *(f'conflict "{in_tcl_quotes(name)}"' for name in library.conflicts),
        *_on_load(library, installation, retirement),
        *(f'depends-on "{in_tcl_quotes(name)}"' for name in library.requires),
        *(
            f'{command} {variable} "{in_tcl_quotes(value)}"'
            for command, entries in (("setenv", library.set), ("prepend-path", library.prepend))
            for variable, value in environment(entries, installation).items()
        ),
    ]
    words = {
        **_places(installation),
        "name": library.name,
        "title": library.title,
        "description": library.description,
        "build": f", built for CUDA {cuda}" if cuda else "",
        "caution": library.caution,
        "set_names": " ".join(library.set) or "nothing",
        "prepend_names": " ".join(library.prepend) or "nothing",
    }
    quoted = {name: in_tcl_quotes(text) for name, text in words.items()}
    return _fill(template, {**quoted, "environment": "\n".join(commands)})


def cuda_of(text: str) -> int:
    found = re.search(r", built for CUDA ([0-9]+)", text)
    return int(found[1]) if found else 0


def _on_load(library: Library, installation: Installation, retirement: Retirement) -> list[str]:
    """These lines are in @environment@, so a site's template gets them too. Lmod also reloads loaded modules."""
    module = f"{library.name}/{installation.name}"
    needed = in_tcl_quotes(str(installation.main_file))
    refusal = f"{module} cannot be loaded: {needed} is missing or unreadable on [info hostname]. Tell the admins."
    successor = f" Use {library.name}/{retirement.successor} instead." if retirement.successor else ""
    warning = f"Warning: {module} will be removed {f'on {retirement.date}' if retirement.date else 'soon'}.{successor}"
    return [
        f"if {{[module-info mode load] && ![is-loaded {module}]}} {{",
        f'    if {{![file readable "{needed}"]}} {{',
        f'        error "{refusal}"',
        "    }",
        *([f'    puts stderr "{warning}"'] if retirement.state else []),
        log_command(module),
        "}",
    ]


def log_command(module: str) -> str:
    """Return the modulefile's line that records each load in the journal."""
    return f"    catch {{exec /usr/bin/logger --tag {LOG_TAG} {module}}}"


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='surrogateescape')):08x}"


def stamped(text: str, root: str = "", verified: bool = False) -> str:
    """The stamp is the second line, because the tools want `#%Module` on the first."""
    first, _, rest = text.partition("\n")
    stamp = json.dumps(Stamp(root, verified, checksum(text))._asdict())
    return f"{first}\n# Written by gpufleet, format {FORMAT}: {stamp}\n{rest}"


def stamp_of(text: str) -> Stamp | None:
    """Return None for a file that somebody else wrote or has edited."""
    lines = text.split("\n")
    match = _STAMP.fullmatch(lines.pop(1)) if len(lines) > 1 else None
    if not match:
        return None
    if int(match[1]) > FORMAT:
        raise UserError(f"a newer gpufleet wrote its file, in format {match[1]}. Upgrade this one.")
    try:
        stamp = Stamp(**json.loads(match[2]))
    except (TypeError, ValueError):
        return None
    return stamp if stamp.checksum == checksum("\n".join(lines)) else None


def _places(installation: Installation) -> dict[str, str]:
    return {name: str(getattr(installation, name)) for name in CATALOGUE_PLACEHOLDERS}


def _fill(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def in_tcl_quotes(text: str) -> str:
    """Braces are escaped too, because an unmatched one would end the procedure around the quotes."""
    return text.translate(_TCL_ESCAPES)
