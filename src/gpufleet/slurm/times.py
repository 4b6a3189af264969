"""Parse a time limit from slurm.conf or from Slurm's tools."""

from __future__ import annotations

import math
import re

_TIME = re.compile(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})")


def minutes_of(time: str) -> float:
    """Seconds count as a whole minute, as in Slurm. Any word, such as UNLIMITED, is no limit."""
    found = _TIME.fullmatch(time)
    if not found:
        return math.inf
    days, parts = found[1], [int(part) for part in found[2].split(":")]
    # Hours come first only after days, or if there are three parts.
    hours, minutes, seconds = [*([] if days or len(parts) == 3 else [0]), *parts, 0, 0][:3]
    return (int(days or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)
