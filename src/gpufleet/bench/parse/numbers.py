"""Parse the numbers that the tools print."""

from __future__ import annotations

from typing import Any

_LARGEST = 1e20


def number(value: Any) -> float | None:
    """Return None for a value that is not a measurement: N/A, nan, inf, null or a negative number."""
    try:
        figure = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return figure if 0 <= figure < _LARGEST else None
