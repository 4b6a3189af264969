"""Search a few thousand lines of a log as one text, which is much faster than line by line.

A pattern is skipped if the text lacks a word that every match must contain. This skips most of them.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate
from string import ascii_letters

from gpufleet.jobs.log_analysis.line_origin import label_of

_KEPT_LINES = 300  # repeated in the next block, enough for a deep traceback
_KEPT_CHARACTERS = 32_000
_LONGEST_MATCH_LINES = 20
_ONLY_LETTERS = bytes(ord(chr(byte).lower() if chr(byte) in f"{ascii_letters}\n" else " ") for byte in range(256))
_TOKEN = re.compile(
    r"\\(?:x..|u.{4}|U.{8}|N\{[^}]*\}|\d+|.)|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|\(\?#[^)]*\)|.", re.DOTALL
)
_NEVER_A_LETTER = re.compile(r"\\[bdnstW]|\\\W|[^.\\\[(]")
_NAMED_WORD = re.compile(r"(?<!\\)\(\?P<\w+>([A-Za-z]+)\)(?![*?{+]|\(\?#)")  # such as (?P<how>Killed)
_ANYTHING = "?"


class LineBlock:
    """It starts with the previous block's last lines. An `index` counts in the block, and a `number` in the run."""

    def __init__(self, new: list[str], before: LineBlock | None = None) -> None:
        kept = before._end() if before else []
        self.lines = kept + new
        self.first_number: int = before.first_number + len(before.lines) - len(kept) if before else 1
        self.last_number = self.first_number + len(self.lines) - 1
        self._text = "\n".join(self.lines) + "\n"
        self._starts = list(accumulate([len(line) + 1 for line in self.lines], initial=0))
        self._new_start = self._starts[len(kept)]
        self._search_start = self._starts[max(0, len(kept) - _LONGEST_MATCH_LINES)]
        self.vocabulary = Vocabulary(self._text[self._search_start :])

    def matches(self, pattern: Pattern, from_number: int = 0) -> Iterator[re.Match[str]]:
        """The matches that end in the new lines. The previous block has found the others."""
        if pattern.may_match(self.vocabulary):
            start = max(self._search_start, self._starts[max(0, from_number - self.first_number)])
            for match in pattern.regex.finditer(self._text, start):
                if match.end() > self._new_start:
                    yield match

    def index_of(self, match: re.Match[str]) -> int:
        return bisect(self._starts, match.start()) - 1

    def quote(self, index: int, match: re.Match[str]) -> str:
        """The line. If the match is far into a long line, its start is cut off."""
        column = match.start() - self._starts[index]
        return self.lines[index][column - 100 if column > 250 else 0 :][:400].strip()

    def above(self, index: int) -> Iterator[str]:
        """The earlier lines with the same label, which the same process wrote. The nearest comes first."""
        label = label_of(self.lines[index])
        for line in reversed(self.lines[max(0, index - _KEPT_LINES) : index]):
            if label in line and label_of(line) == label and line.strip() != label:
                yield line

    def _end(self) -> list[str]:
        first = bisect(self._starts, len(self._text) - _KEPT_CHARACTERS - 1)
        return self.lines[first:][-_KEPT_LINES:]


class Vocabulary:
    """The words of a text, in lower case. A log repeats itself, so there are few."""

    def __init__(self, text: str) -> None:
        # Without their numbers most lines are equal, and each distinct line is split only once.
        lines = set(text.encode(errors="replace").translate(_ONLY_LETTERS).split(b"\n"))
        self.words = set(b" ".join(lines).split())
        self._joined = b" ".join(self.words)
        self._parts: dict[bytes, bool] = {}

    def has_part(self, part: bytes) -> bool:
        if part not in self._parts:
            self._parts[part] = part in self._joined
        return self._parts[part]


class Pattern:
    def __init__(self, source: str) -> None:
        self.regex = compiled(source)
        outline = _ANYTHING if self.regex.flags & re.VERBOSE else _outline(source)
        runs = outline.encode().split()
        self._words = {run for run in runs if run.isalpha()}
        parts = [part for run in runs if not run.isalpha() for part in re.findall(b"[a-z]+", run)]
        self._parts = sorted(parts, key=len, reverse=True)  # long parts are the rarest and the fastest to search for

    def may_match(self, vocabulary: Vocabulary) -> bool:
        return self._words <= vocabulary.words and all(map(vocabulary.has_part, self._parts))


def compiled(source: str) -> re.Pattern[str]:
    regex = re.compile(source, re.MULTILINE)
    if regex.search(""):
        raise ValueError(f"{source!r} matches any line")
    return regex


def _outline(source: str) -> str:
    """The text that every match contains: letters, a space for anything but a letter, and ? for anything."""
    outline, depth = [_ANYTHING], 0
    for token in _TOKEN.findall(_NAMED_WORD.sub(r"\1", source)):
        if token.startswith("(?#"):
            continue
        depth += (token == "(") - (token == ")")
        if depth:
            continue
        if token == "|":
            return _ANYTHING
        if token[0] in "*?{":
            outline[-1] = _ANYTHING
        elif token == "+":
            outline[-1] += "" if outline[-1] == " " else _ANYTHING
        elif token in ascii_letters:
            outline.append(token.lower())
        else:
            outline.append(" " if token != ")" and _NEVER_A_LETTER.fullmatch(token) else _ANYTHING)
    return "".join(outline) + _ANYTHING
