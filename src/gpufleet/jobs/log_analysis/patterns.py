"""Skip a regular expression if the text lacks a word that every match must contain. This skips most of them."""

from __future__ import annotations

import re
from string import ascii_letters

_ONLY_LETTERS = bytes(ord(chr(byte).lower() if chr(byte) in f"{ascii_letters}\n" else " ") for byte in range(256))
_TOKEN = re.compile(
    r"\\(?:x..|u.{4}|U.{8}|N\{[^}]*\}|\d+|.)|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|\(\?#[^)]*\)|.", re.DOTALL
)
_NEVER_A_LETTER = re.compile(r"\\[bdnstW]|\\\W|[^.\\\[(]")
_NAMED_WORD = re.compile(r"(?<!\\)\(\?P<\w+>([A-Za-z]+)\)(?![*?{+]|\(\?#)")  # such as (?P<how>Killed)
_ANYTHING = "?"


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
