"""Format the findings about a job."""

from __future__ import annotations

import time

from gpufleet.findings import Action, Finding, warn


def mistake(check: str, summary: str, *evidence: str, change: str) -> Finding:
    return warn(check, summary, Action.FIX_JOB, *evidence, f"change: {change}")


def duration(seconds: float) -> str:
    for unit, length_s, up_to_s in (("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172800)):
        if seconds < up_to_s:
            return f"{max(0, round(seconds / length_s))} {unit}"
    return f"{round(seconds / 86400)} days"


def size(megabytes: float) -> str:
    """As Slurm's options take it."""
    return f"{int(megabytes // 1024)}G" if megabytes >= 10240 else f"{int(megabytes)}M"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
