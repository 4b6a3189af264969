"""Parse one value as nvidia-smi prints it: a number with a unit, a placeholder such as N/A, or an error."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

_NUMBER = re.compile(r"\s*(\d{1,20}(?:\.\d+)?)")
_NO_VALUE = re.compile(
    r"\[?(?:N/A|None|Not Supported|Insufficient Permissions|Requested functionality|Deprecated)", re.I
)
_ALSO_ON_HEALTHY_GPUS = ("addressing mode", "addressing_mode")  # driver 560 gives "Unknown Error" for it
_ERROR = re.compile(r"\s*\[?(Unknown Error|GPU requires reset|GPU is lost|ERR!)", re.I)
_ADDRESS = re.compile(r"(\w{4}:\w\w:\w\w)\.\d")


@lru_cache(maxsize=1024)  # a node's GPUs have mostly the same values, pass after pass
def number(text: str | None) -> float | None:
    """The number before a unit, as in "66.97 W" or "16x"."""
    match = _NUMBER.match(text or "")
    return float(match[1]) if match else None


def whole(text: str | None) -> int | None:
    value = number(text)
    return None if value is None else int(value)


def performance_state(text: str | None) -> int | None:
    return whole((text or "").strip().removeprefix("P"))


def total(texts: Iterable[str | None]) -> int | None:
    values = [value for value in map(whole, texts) if value is not None]
    return sum(values) if values else None


@lru_cache(maxsize=1024)
def word(text: str | None) -> str:
    """Empty for a placeholder or an error."""
    text = (text or "").strip()
    return "" if _NO_VALUE.match(text) or _ERROR.match(text) else text


def has_error(texts: Iterable[str]) -> bool:
    return any(map(_ERROR.match, set(texts)))


def errors(fields: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    found = {name: match[1] for name, text in fields if text and (match := _ERROR.match(text))}
    return {name: error for name, error in found.items() if name not in _ALSO_ON_HEALTHY_GPUS}


def address(bus_id: str) -> str:
    """00000000:5D:00.0 becomes 0000:5d:00, as the kernel log spells it."""
    match = _ADDRESS.search(bus_id)
    return match[1].lower() if match else ""
