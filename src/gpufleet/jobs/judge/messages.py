"""Format the findings about a job."""

from __future__ import annotations

from gpufleet.findings import Action, Finding, warn


def mistake(check: str, summary: str, *evidence: str, change: str) -> Finding:
    return warn(check, summary, Action.FIX_JOB, *evidence, f"change: {change}")


def size(megabytes: float) -> str:
    """As Slurm's options take it."""
    return f"{int(megabytes // 1024)}G" if megabytes >= 10240 else f"{int(megabytes)}M"
