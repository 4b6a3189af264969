"""Have slurmctld save its copy of the accounts now. By itself it does so only every 5 minutes.

A standby that takes over while slurmdbd is gone reads that copy. Without one it exits, or waits for slurmdbd.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.systemd import is_active
from gpufleet.errors import UserError
from gpufleet.slurm.command import run_slurm
from gpufleet.slurm.setup.conf_files import conf_in, installed_files
from gpufleet.slurm.setup.state_folder import folder_of

_TIMEOUT_S = 60


def save(request: Mapping[str, Any]) -> dict[str, Any]:
    changes, copy = Changes(request), folder_of(conf_in(installed_files()).settings) / "assoc_mgr_state"

    def saved_at() -> int:
        return copy.stat().st_mtime_ns if copy.exists() else 0

    before = saved_at()
    if (request["have_changed"] or not before) and is_active("slurmctld") and changes.record("reconfigure slurmctld"):
        run_slurm("scontrol", "reconfigure", timeout_s=_TIMEOUT_S)
        deadline = time.monotonic() + _TIMEOUT_S
        while saved_at() in (0, before):
            if time.monotonic() > deadline:
                raise UserError(f"slurmctld has not written {copy}, which the standby needs. See its log.")
            time.sleep(0.2)
    return changes.result()
