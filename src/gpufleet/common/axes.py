"""Choose the ticks of a chart's axis."""

from __future__ import annotations

from math import ceil, floor, log10

_MOST_STEPS = 6


def round_ticks(low: float, high: float) -> list[float]:
    """Return evenly spaced round numbers that cover the range from `low` to `high`, and a range of 1 at least."""
    high = max(high, low + 1)
    least_step = (high - low) / _MOST_STEPS
    power = 10.0 ** floor(log10(least_step))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least_step)
    return [index * step for index in range(floor(low / step), ceil(high / step) + 1)]
