"""Numbers as the tools print them."""

from __future__ import annotations

from typing import Any

_LARGEST = 1e20


def number(value: Any) -> float | None:
    """None for all that is no measurement: N/A, nan, inf, null, a negative."""
    try:
        figure = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return figure if 0 <= figure < _LARGEST else None
