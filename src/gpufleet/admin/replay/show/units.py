"""Format energies, percentages and policies for the text and the plot."""

from __future__ import annotations

from gpufleet.admin.replay.nodes import Policy

_TIMES = (("h", 3600), ("min", 60))
_ENERGIES = (("MWh", 3.6e9), ("kWh", 3.6e6), ("Wh", 3600))


def energy_unit(largest_j: float) -> tuple[str, float]:
    """Return the unit's name, and its size in joules."""
    return next(((unit, size) for unit, size in _ENERGIES if largest_j >= 10 * size), _ENERGIES[-1])


def percent(share: float) -> str:
    return f"{round(share, 3) + 0.0:.1%}"  # never -0.0%


def name_of(policy: Policy) -> str:
    if (seconds := policy.idle_timeout_s) is None:
        return "always on"
    unit, size = next(((unit, size) for unit, size in _TIMES if seconds and not seconds % size), ("s", 1))
    return f"{seconds / size:.0f} {unit}"


def state_name(field: str) -> str:
    return field.replace("_", " ")
