"""All that the trace does not say. Each field is a flag, and `tried` are the values that show how much it matters."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from typing import Any

from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings


def _assume(default: float, meaning: str, *tried: float, least: float = 0, most: float = math.inf) -> Any:
    return field(default=default, metadata={"meaning": meaning, "tried": tried, "least": least, "most": most})


@dataclass(frozen=True)
class Assumptions:
    job_nodes: int = _assume(64, "the job's nodes; a fault on any of them stops it", 16, 256, least=1)
    spares: int = _assume(8, "other nodes that the job may take at once", 0, 2, 4, 16)
    checkpoint_minutes: float = _assume(60.0, "work between two checkpoints", 15, 120, 240, least=0.01)
    save_minutes: float = _assume(1.0, "how long a checkpoint stops the work", 0, 5)
    startup_minutes: float = _assume(5.0, "from a run's start to its first step", 1, 20)
    restart_minutes: float = _assume(1.0, "from a fault to the run that gpufleet starts", 15)
    seen_percent: float = _assume(100.0, "faults that gpufleet sees; a person handles the rest", 50, most=100)
    job_cap: int = _assume(ServiceSettings.restarts_per_job, "restarts of one job in a day", 1)
    cluster_cap: int = _assume(ServiceSettings.restarts_per_hour, "restarts of all jobs in an hour", 1)
    day_delay_minutes: float = _assume(30.0, "from a fault by day until a person submits the job again", 10, 120)
    night_delay_minutes: float = _assume(750.0, "the same by night, unless the day begins sooner", 30, 120)
    day_hours: float = _assume(12.0, "how long people are at work, seven days a week", 8, most=24)
    return_minutes: float = _assume(30.0, "from a fault's end until its node takes jobs, on both sides", 1440)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, least, most = getattr(self, each.name), each.metadata["least"], each.metadata["most"]
            if not (math.isfinite(value) and least <= value <= most):
                allowed = f"from {least} to {most}" if math.isfinite(most) else f"of {least} or more"
                raise UserError(f"{flag_of(each.name)} is {value}. Give a number {allowed}.")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
