"""Pick, among many patterns, the few that may match a message. To try them all would take most of a long log's time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

PCI_ADDRESS = r"(?:[0-9a-fA-F]{4,8}:\w\w:\w\w\.\d)"
DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)

_ANY_DEVICE = rf"[\w-]+ {PCI_ADDRESS}"
_KEY_LENGTH = 4
_REPEATS = ("?", "*", "+", "{")
_PLAIN_TEXT = re.compile(r"(?:(?:[A-Za-z_ :/-]|\\\W)(?![?*{]))*")
_GROUP_START = re.compile(r"\(\?:|\(\?P<\w+>")
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|.", re.DOTALL)


class PatternIndex:
    """It looks patterns up by the first letters of the message. Those with no fixed start are "open".

    One search rules out all open patterns. It cannot rule out one that names a digit, so that is always a candidate.
    """

    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns = patterns
        self._starts = [tuple(start[:_KEY_LENGTH] for start in _starts(each.pattern)) for each in patterns]
        self._open = {
            at for at, starts in enumerate(self._starts) if "" in starts and not _names_a_digit(patterns[at].pattern)
        }
        self._any_open = _any_of([patterns[place].pattern for place in self._open])
        self._starting_with = lru_cache(maxsize=4096)(self._look_up)

    def candidates(self, message: str) -> list[int]:
        """The places of all patterns that match this message, or any that differs from it only in its digits."""
        places = self._starting_with(message[:_KEY_LENGTH])
        if self._any_open.match(message):
            places = sorted([*places, *self._open])
        patterns = self._patterns
        return places and [at for at in places if _names_a_digit(patterns[at].pattern) or patterns[at].match(message)]

    def _look_up(self, key: str) -> list[int]:
        return [at for at, starts in enumerate(self._starts) if key.startswith(starts) and at not in self._open]


def without_group_names(pattern: str) -> str:
    """Patterns can be joined only if no two groups have the same name."""
    return re.sub(r"\(\?P<\w+>", "(?:", pattern)


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    """Most open patterns start with the name of any driver and a PCI address. The result reads those only once."""
    after_device, others = [], []
    for pattern in patterns:
        unnamed = without_group_names(pattern).replace(f"(?:{PCI_ADDRESS})", PCI_ADDRESS)
        rest = unnamed.removeprefix(_ANY_DEVICE)
        if rest == unnamed or rest.startswith(_REPEATS) or _find_outside_groups("|", rest):
            others.append(unnamed)
        else:
            after_device.append(rest)
    return re.compile("|".join([f"{_ANY_DEVICE}(?:{'|'.join(after_device) or '(?!)'})", *others]))


@cache
def _names_a_digit(pattern: str) -> bool:
    """If not, the pattern treats all digits alike. The range 0-9 and a count such as {4} name none."""
    tokens = (token.replace("0-9", "") for token in _TOKEN.findall(pattern) if not token.startswith("{"))
    return any(map(str.isdigit, "".join(tokens)))


def _starts(pattern: str) -> Iterator[str]:
    """Every match starts with one of these texts. They end before any digit."""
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
    if sign not in pattern:
        return None
    depth = 0
    for token in _TOKEN.finditer(pattern, start):
        if token[0] == sign and not depth:
            return token
        depth += (token[0] == "(") - (token[0] == ")")
    return None
