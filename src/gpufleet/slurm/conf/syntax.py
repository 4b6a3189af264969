"""Split Slurm's configuration files into lines and Key=value pairs, as Slurm's parser does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpufleet.errors import UserError

DEEPEST_INCLUDE = 20

_PAIR = re.compile(r'\s*([A-Za-z0-9_.]+)\s*[-*+/]?=\s*(?:"([^"]*)"(?!\S)|(\S+))', re.ASCII)
_INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(r"[^\\#]*(?:\\.?[^\\#]*)*")
_ESCAPE = re.compile(r"\\(.)")


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str  # without its comment, and joined with the lines that continue it
    pairs: tuple[tuple[str, str], ...]  # the keys as they were written
    unread: str  # the part that is not Key=value, such as an Include that was not followed

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}"


# Given an Include line and its path, with %c filled in, it returns the name and the text of that file.
Opener = Callable[[Line, str], "tuple[str, str]"]


def lines(text: str, file: str = "", opener: Opener | None = None) -> Iterator[Line]:
    """With an `opener`, each Include is replaced by the lines of its file."""
    cluster = ""

    def walk(text: str, file: str, depth: int) -> Iterator[Line]:
        nonlocal cluster
        for line in _lines_of_one_file(text, file):
            include = _INCLUDE.fullmatch(line.text)
            if not (include and opener):
                cluster = next((value for key, value in line.pairs if key.lower() == "clustername"), cluster)
                yield line
            elif depth == DEEPEST_INCLUDE:
                raise UserError(f"{line}: the files include each other in a loop. Remove one Include.")
            else:
                name, included = opener(line, include[1].replace("%c", cluster.lower()))
                yield from walk(included, name, depth + 1)

    return walk(text, file, 0)


def _lines_of_one_file(text: str, file: str) -> Iterator[Line]:
    parts: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        kept = _BEFORE_COMMENT.match(raw)
        part = kept[0].rstrip() if kept else ""
        continues = (len(part) - len(part.rstrip("\\"))) % 2
        parts.append(part[:-1] if continues else part)
        if not continues:
            if joined := "".join(parts).strip():
                yield _line(file, number - len(parts) + 1, joined)
            parts = []


def _line(file: str, number: int, text: str) -> Line:
    plain, pairs, position = _ESCAPE.sub(r"\1", text), [], 0
    while pair := _PAIR.match(plain, position):
        pairs.append((pair[1], pair[3] or pair[2]))
        position = pair.end()
    return Line(file, number, text, tuple(pairs), plain[position:].strip())
