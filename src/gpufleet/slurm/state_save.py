"""slurmctld saves its state at most every 5 s. If it crashes, it or its backup starts without the newest changes."""

from __future__ import annotations

import re

from gpufleet.slurm.command import run_slurm

SAVED_WITHIN_S = 8  # those 5 s, and the time to write the files


def has_started_since(at: float) -> bool:
    """A backup's takeover does not count, since its process has started long before."""
    config = run_slurm("scontrol", "show", "config", env={"SLURM_TIME_FORMAT": "%s"})
    started_at = re.search(r"^BOOT_TIME *= ([0-9]+)$", config, re.MULTILINE)
    return started_at is not None and int(started_at[1]) >= int(at)
