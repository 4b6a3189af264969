"""Find the settings of a hand-written modulefile that would be lost if gpufleet replaced it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpufleet.modulefiles import render, tool
from gpufleet.modulefiles.discover import Installation
from gpufleet.modulefiles.model import Library, Request

_KINDS = {
    "set": "setenv|pushenv",
    "path": "(?:prepend|append).path",
    "requires": "prereq(?:.any|.all)?|depends.on|always.load|try.load|module +(?:load|add)|load",
    "conflicts": "conflict",
    "other": "unsetenv|remove.path|set.alias|set.function|family|source(?:.sh)?|system|execute|module +(?:use|unload)",
}
_COMMAND = re.compile(
    rf"(?:^|[{{;]|\bthen )[ \t]*(?P<line>(?:{'|'.join(f'(?P<{kind}>{words})' for kind, words in _KINDS.items())})"
    r"[ \t({]+(?P<rest>.*))",
    re.MULTILINE,
)


class _Command(NamedTuple):
    kind: str
    words: list[str]
    line: str


def lost_lines(text: str, library: Library, installation: Installation, request: Request) -> list[str]:
    """`module show` gives the evaluated commands. The text adds the branches that do not run on this host."""
    module = f"{library.name}/{installation.name}"
    shown = list(_commands(tool.show(request.tool, module, Path(request.modulefiles_dir)))) if request.tool else []
    known = {(command.kind, command.words[0]) for command in shown}
    written = [
        command
        for command in _commands(text)
        if (command.kind, command.words[0]) not in known and not (shown and re.match(r"\$|my[A-Z]", command.words[0]))
    ]
    lost = (command.line for command in [*shown, *written] if not _is_kept(command, library, installation))
    return list(dict.fromkeys(lost))


def _commands(text: str) -> Iterator[_Command]:
    """Parse Tcl, Lua, or the output of `module show`."""
    text = re.sub(
        r"\[(=*)\[.*?\]\1\]|^[ \t]*(?:#|--|puts |module-whatis).*?$", "", text, flags=re.DOTALL | re.MULTILINE
    )
    for found in _COMMAND.finditer(text):
        kind = next(kind for kind in _KINDS if found[kind])
        words = re.findall(r'"([^"]*)"|\{([^{}]*)\}|([^\s,(){}"]+)', found["rest"])
        if words:
            yield _Command(kind, ["".join(word) for word in words], " ".join(found["line"].split()))


def _is_kept(command: _Command, library: Library, installation: Installation) -> bool:
    name, *values = command.words
    if command.kind == "requires":
        return set(command.words) <= set(library.requires)
    if command.kind == "conflicts":
        return set(command.words) <= {library.name, *library.conflicts}
    if command.kind == "set":
        ours = render.environment(library.set, installation).get(name)
        is_about_the_version = ours in (*map(str, installation[1:4]), installation.version)
        return ours is not None and (values == [ours] or is_about_the_version)
    if command.kind == "path":
        paths = render.environment(library.prepend, installation).get(name, "").split(":")
        return all(_adds_nothing(path, paths, installation.root) for value in values for path in value.split(":"))
    return False


def _adds_nothing(path: str, ours: list[str], root: Path) -> bool:
    if not path.startswith("/"):  # a variable, which only a module tool can evaluate
        return ours != [""]
    is_empty = Path(path).is_relative_to(root) and not Path(path).exists()
    return is_empty or Path(path).resolve() in {Path(each).resolve() for each in ours if each}
