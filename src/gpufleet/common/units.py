"""Format sizes, rates, shares, durations and times for people."""

from __future__ import annotations

import time

_TIME_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def rate(bytes_s: float) -> str:
    """Uses powers of ten, as nccl-tests and network cards do."""
    for unit, scale in (("GB/s", 1e9), ("MB/s", 1e6), ("kB/s", 1e3)):
        if bytes_s >= scale * 0.9995:
            return f"{bytes_s / scale:,.0f} {unit}" if bytes_s >= scale * 100 else f"{bytes_s / scale:.3g} {unit}"
    return f"{bytes_s:.0f} B/s"


def size(count: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.4g} {unit}"
    return f"{count:.0f} B"


def percent(share: float) -> str:
    return f"{round(share, 3) + 0.0:.1%}"  # never -0.0%


def duration(seconds: float, decimals: int = 0) -> str:
    """Uses the largest unit that fits twice. A negative duration, from clocks that differ, is shown as 0."""
    unit, scale = next(((unit, scale) for unit, scale in _TIME_UNITS if seconds >= 2 * scale), ("s", 1))
    return f"{max(0, seconds) / scale:,.{decimals}f} {unit}"


def local_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))
