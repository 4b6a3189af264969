"""Format the import's messages about lines of the original files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Union

from gpufleet.slurm.conf.syntax import Line

_MOST_LINES_NAMED = 6

Place = Union[Line, str]  # a line, or a whole file by its name


class Message(NamedTuple):
    place: Place
    text: str


def folded(messages: Iterable[Message]) -> Iterator[str]:
    """Gives each message once for each file, with all of its line numbers."""
    numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, text in messages:
        if isinstance(place, Line):
            numbers[place.file, text].append(place.number)
        else:
            numbers[place, text] += []
    for (file, text), found in numbers.items():
        yield f"{file}{_listed(sorted(set(found)))}: {text}"


def _listed(numbers: list[int]) -> str:
    if not numbers:
        return ""
    named, rest = ", ".join(map(str, numbers[:_MOST_LINES_NAMED])), len(numbers[_MOST_LINES_NAMED:])
    return f", line{'s' if len(numbers) > 1 else ''} {named}{f' and {rest:,} more' if rest else ''}"
