"""Read the settings that slurmctld is running with, which may differ from the inventory."""

from __future__ import annotations

import re

from gpufleet.slurm.command import number_in, run_slurm


def setting(name: str) -> str:
    found = re.search(rf"^{name} *= (.*)", run_slurm("scontrol", "show", "config"), re.MULTILINE)
    return found[1] if found else ""


def seconds(name: str) -> int:
    """0 for a time that is not set, or infinite."""
    return number_in(setting(name).partition(" ")[0])
