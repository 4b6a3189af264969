"""Find the JSON documents in output that also holds notes and errors."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from gpufleet.bench.runs import RunOutcome, ToolRun
from gpufleet.common.inputs import MAX_TEXT_CHARACTERS
from gpufleet.common.structured import first_json

_Reader = Callable[[Any], list[ToolRun]]

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_JSON_LINE = re.compile(r'["{}\[\]]|(?:[-+.\deE]+|true|false|null),?$')


class Document(NamedTuple):
    line: int
    text: str
    content: Any  # None if it is cut off or damaged


class Documents:
    def __init__(self) -> None:
        self._found: list[Document] = []
        self._lines: list[str] = []
        self._start = self._depth = self._size = 0

    def feed(self, number: int, line: str) -> None:
        if not self._lines:
            if not line.startswith("{"):
                return
            self._start, self._depth, self._size = number, 0, 0
        elif not _JSON_LINE.match(line):
            return
        self._lines.append(line)
        self._size += len(line)
        if "{" in line or "}" in line:
            bare = _STRING.sub("", line)
            self._depth += bare.count("{") - bare.count("}")
        if self._depth <= 0 or self._size > MAX_TEXT_CHARACTERS:
            self._close()

    def finish(self) -> list[Document]:
        if self._lines:
            self._close()
        return self._found

    def _close(self) -> None:
        text, self._lines = "\n".join(self._lines), []
        try:
            content = first_json(text, strict=False)
        except ValueError:
            content = None
        self._found.append(Document(self._start, text, content))


def runs_in(documents: Iterable[Document], read: _Reader, file: str, tool: str) -> Iterator[tuple[int, ToolRun]]:
    """Yield the runs that `read` finds, each with its line. A document that cannot be read gives one run too."""
    for line, _, content in documents:
        if content is None:
            runs = [ToolRun(file, tool, None, RunOutcome.INCOMPLETE, "the JSON is cut off or damaged")]
        else:
            try:
                runs = read(content)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                runs = [ToolRun(file, tool, None, RunOutcome.INVALID, f"the JSON is not in the format of {tool}")]
        yield from ((line, run) for run in runs)
