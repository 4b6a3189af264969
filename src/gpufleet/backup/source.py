"""Find the database and the folders to back up. It reads only files, because the daemons may be down."""

from __future__ import annotations

import re
import socket
from dataclasses import dataclass
from pathlib import Path

from gpufleet.common.state_root import Folders
from gpufleet.common.systemd import is_active, is_enabled
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import dbd_conf, mariadb
from gpufleet.slurm.accounting.dbd_conf import DbdConf
from gpufleet.slurm.command import run_slurm
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.setup.conf_files import conf_in, installed_files
from gpufleet.slurm.setup.state_folder import folder_of


@dataclass(frozen=True)
class BackupSource:
    cluster: str
    slurm_release: str  # like 22.05
    database: str | None  # None without accounting
    state_folder: Path  # StateSaveLocation
    health_folder: Path
    job_history_folder: Path
    state_root: Path  # gpufleet_state_root

    @property
    def benchmark_folder(self) -> Path:
        return self.state_root / "benchmark"

    @classmethod
    def of_this_host(cls) -> BackupSource:
        conf = conf_in(installed_files())
        cluster = conf.settings.get("clustername")
        release = re.search(r"[0-9]{2}\.[0-9]{2}", run_slurm("scontrol", "--version"))
        if not (cluster and release):
            raise UserError("slurm.conf must set ClusterName. Run playbooks/slurm.yml.")
        ours = Folders.load()
        ours.require_mounted()
        folders = folder_of(conf.settings), ours.controller, ours.service, ours.root
        return cls(cluster.lower(), release[0], _database(conf), *folders)


def _database(conf: Conf) -> str | None:
    """None if slurmdbd or its database is on another host, which needs its own backup."""
    if not conf.settings.get("accountingstoragetype", "").endswith("slurmdbd"):
        return None
    dbd = dbd_conf.read()
    if dbd and (dbd.is_ours or _has_its_database_here(dbd)):
        return dbd.database
    if not dbd and conf.settings.get("accountingstoragehost") in conf.controllers:
        raise UserError(f"{dbd_conf.path()} names no database. Run this on the controller, after playbooks/site.yml.")
    return None


def _has_its_database_here(dbd: DbdConf) -> bool:
    """A site's own slurmdbd.conf may be only a sample, or belong to another host that shares the folder."""
    is_local = dbd.is_local or dbd.get("StorageHost").partition(".")[0] == socket.gethostname().partition(".")[0]
    return is_local and (is_active("slurmdbd") or is_enabled("slurmdbd"))


def require_readable_database() -> None:
    """A site's own database may ask root for a password, or not be MariaDB."""
    dbd = dbd_conf.read()
    if not dbd or dbd.is_ours or not _has_its_database_here(dbd):
        return
    try:
        mariadb.tables(dbd.database)
    except UserError as error:
        raise UserError(
            f"The database {dbd.database} of the site's slurmdbd cannot be backed up: {error}\n"
            "Let root run `mariadb` and `mariadb-dump` without typing a password, as with /root/.my.cnf, "
            'or set slurm_backup_schedule to "".'
        ) from error
