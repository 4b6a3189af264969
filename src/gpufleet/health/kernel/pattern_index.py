"""Pick, among many patterns, the few that may match a message. Trying them all would take most of a long log's time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

PCI_ADDRESS = r"(?:[0-9a-fA-F]{4,8}:\w\w:\w\w\.\d)"

_ANY_DEVICE = rf"[\w-]+ {PCI_ADDRESS}"
_KEY_LENGTH, _MAX_KEYS = 4, 4096
_REPEATS = ("?", "*", "+", "{")
_PLAIN_TEXT = re.compile(r"(?:(?:[\w :/-]|\\\W)(?![?*{]))*")
_GROUP_START = re.compile(r"\(\?:|\(\?P<\w+>")
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


class PatternIndex:
    """A pattern is open if it cannot be told what text its matches start with."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._starts = [tuple(start[:_KEY_LENGTH] for start in _starts(pattern)) for pattern in patterns]
        self._any_open = _any_of([pattern for pattern, starts in zip(patterns, self._starts) if "" in starts])
        self._open = [place for place, starts in enumerate(self._starts) if "" in starts]
        self._by_key: dict[str, list[int]] = {}

    def candidates(self, message: str) -> Sequence[int]:
        """The places of all patterns that match, and perhaps of more."""
        key = message[:_KEY_LENGTH]
        places = self._by_key.get(key)
        if places is None:
            if len(self._by_key) >= _MAX_KEYS:
                self._by_key.clear()
            known = enumerate(self._starts)
            places = self._by_key[key] = [at for at, starts in known if "" not in starts and key.startswith(starts)]
        return sorted(places + self._open) if self._any_open.match(message) else places


def _starts(pattern: str) -> Iterator[str]:
    """Every match starts with one of these texts."""
    if bar := _find_outside_groups("|", pattern):
        yield from _starts(pattern[: bar.start()])
        yield from _starts(pattern[bar.end() :])
    elif (opening := _GROUP_START.match(pattern)) and (closing := _find_outside_groups(")", pattern, opening.end())):
        yield from _starts(pattern[opening.end() : closing.start()])
        rest = pattern[closing.end() :]
        if rest.startswith(_REPEATS):  # the group may be absent
            yield from _starts(rest[1:]) if rest[0] == "?" else [""]
    else:
        plain = _PLAIN_TEXT.match(pattern)
        yield re.sub(r"\\(.)", r"\1", plain[0]) if plain else ""


def _find_outside_groups(sign: str, pattern: str, start: int = 0) -> re.Match[str] | None:
    depth = 0
    for token in _TOKEN.finditer(pattern, start):
        if token[0] == sign and not depth:
            return token
        depth += (token[0] == "(") - (token[0] == ")")
    return None


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    """Most open patterns start with any driver's name and a PCI address, which are then read once."""
    after_device, others = [], []
    for pattern in patterns:
        unnamed = re.sub(r"\(\?P<\w+>", "(?:", pattern).replace(f"(?:{PCI_ADDRESS})", PCI_ADDRESS)
        rest = unnamed.removeprefix(_ANY_DEVICE)
        if rest == unnamed or rest.startswith(_REPEATS) or _find_outside_groups("|", rest):
            others.append(unnamed)
        else:
            after_device.append(rest)
    return re.compile("|".join([f"{_ANY_DEVICE}(?:{'|'.join(after_device) or '(?!)'})", *others]))
