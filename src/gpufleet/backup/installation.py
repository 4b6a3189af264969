"""Where this controller keeps what a backup holds. It comes from the files, since the daemons may be down."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from gpufleet.bench.campaign.store import Store
from gpufleet.control import settings as service
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import dbd_conf
from gpufleet.slurm.command import run_slurm
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.setup.conf_files import conf_in
from gpufleet.slurm.setup.host import installed_files


@dataclass(frozen=True)
class Installation:
    cluster: str
    slurm_release: str  # like 22.05
    database: str | None  # None without accounting
    state_folder: Path
    health_folder: Path
    benchmark_folder: Path

    @classmethod
    def of_this_host(cls) -> Installation:
        conf = conf_in(installed_files())
        cluster = conf.settings.get("clustername")
        release = re.search(r"[0-9]{2}\.[0-9]{2}", run_slurm("scontrol", "--version"))
        state_folder = conf.settings.get("statesavelocation")
        if not (cluster and state_folder and release):
            raise UserError("slurm.conf must set ClusterName and StateSaveLocation. Run playbooks/slurm.yml.")
        health = service.Settings.load(service.SETTINGS_FILE) if service.SETTINGS_FILE.exists() else service.Settings()
        folders = Path(state_folder), Path(health.state_dir), Store().root
        return cls(cluster.lower(), release[0], _database(conf), *folders)


def _database(conf: Conf) -> str | None:
    """A slurmdbd on another host is that host's to back up."""
    if not conf.settings.get("accountingstoragetype", "").endswith("slurmdbd"):
        return None
    dbd = dbd_conf.read()
    if dbd and not dbd.is_packaged_example:
        return dbd.database
    if conf.settings.get("accountingstoragehost") in conf.controllers:
        raise UserError(f"{dbd_conf.path()} names no database. Run this on the controller, after playbooks/site.yml.")
    return None
