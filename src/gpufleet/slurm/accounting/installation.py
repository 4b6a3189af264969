"""Where this controller keeps what a backup holds. It comes from the files, since the daemons may be down."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from gpufleet.errors import UserError
from gpufleet.inputs import read_text
from gpufleet.slurm.accounting import dbd_conf
from gpufleet.slurm.command import run_slurm

_SLURM_CONF = Path("/etc/slurm/slurm.conf")


@dataclass(frozen=True)
class Installation:
    cluster: str
    slurm_release: str  # like 22.05
    database: str
    state_folder: Path

    @classmethod
    def of_this_host(cls) -> Installation:
        dbd = dbd_conf.read()
        if not dbd:
            raise UserError(f"There is no {dbd_conf.PATH}. Run this on the controller, after playbooks/site.yml.")
        text = read_text(_SLURM_CONF)
        cluster, state_folder = dbd_conf.setting(text, "ClusterName"), dbd_conf.setting(text, "StateSaveLocation")
        release = re.search(r"[0-9]{2}\.[0-9]{2}", run_slurm("scontrol", "--version"))
        if not (cluster and state_folder and release):
            raise UserError(f"{_SLURM_CONF} must set ClusterName and StateSaveLocation. Run playbooks/slurm.yml.")
        return cls(cluster.lower(), release[0], dbd.database, Path(state_folder))
