"""Put a backup back. Every refusal comes before the first change, and what is replaced is backed up first."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.accounting import backups, mariadb, state_archive
from gpufleet.slurm.accounting.backups import Backup
from gpufleet.slurm.accounting.installation import Installation
from gpufleet.slurm.command import SlurmError, run_slurm

_START_TIMEOUT_S = 120


def restore(request: dict[str, Any]) -> dict[str, Any]:
    folder, with_state = Path(request["folder"]), request["state"]
    with backups.exclusively(folder):
        target, backup = Installation.of_this_host(), _find(folder, request["backup"])
        refuse_mismatch(backup, target)
        backup.verify()
        state_archive.check(backup.path / backups.STATE)
        if not request["overwrite"]:
            _refuse_to_overwrite(target)
        if with_state and not request["discard_jobs"]:
            _refuse_to_lose_jobs()
        what = "the database and slurmctld's state" if with_state else "the database"
        if request["check"]:
            return {"changes": [f"Would restore {what} from {backup.path}."]}
        before = _replace(target, backup, folder, with_state=with_state)
        return {"changes": [f"Restored {what} from {backup.path}.", f"What was there is kept in {before}."]}


def _find(folder: Path, name: str) -> Backup:
    """There is no "latest": after a loss, the latest backup may well be one of the empty database."""
    if not name or not (folder / name).is_dir():
        choices = ", ".join(path.name for path in backups.stored_in(folder)) or "none"
        problem = f"There is no backup {folder / name}" if name else "Name the backup to restore (restore_from)"
        raise UserError(f"{problem}. In {folder} on the controller: {choices}.")
    return Backup.at(folder / name)


def refuse_mismatch(backup: Backup, target: Installation) -> None:
    if backup.cluster != target.cluster:
        raise UserError(
            f"{backup.path} is of the cluster {backup.cluster}, but this is {target.cluster}. "
            "Use another backup, or set slurm_cluster_name to match."
        )
    if backup.slurm_release > target.slurm_release:
        raise UserError(
            f"{backup.path} is from Slurm {backup.slurm_release}, which {target.slurm_release} cannot read. "
            "Upgrade Slurm, or use an older backup."
        )


def _refuse_to_overwrite(target: Installation) -> None:
    """What slurmdbd and slurmctld put into an empty database by themselves does not count."""
    jobs = accounts = 0
    for table in mariadb.tables(target.database):
        count = f"SELECT COUNT(*) FROM `{target.database}`.`{table}`"
        if table.endswith("_job_table"):
            jobs += int(mariadb.query(f"{count} WHERE time_end > 0")[0])
        elif table.endswith("_assoc_table"):
            accounts += int(mariadb.query(f"{count} WHERE user = '' AND acct != 'root' AND NOT deleted")[0])
    if jobs or accounts:
        raise UserError(
            f"The database {target.database} is not empty (finished jobs: {jobs}, accounts: {accounts}). "
            "To replace it, add -e restore_overwrite=true. It is backed up first."
        )


def _refuse_to_lose_jobs() -> None:
    advice = "Leave out restore_state, or add -e restore_discard_jobs=true."
    try:
        jobs = run_slurm("squeue", "--all", "--noheader", "--format=%i").split()
    except SlurmError as error:
        raise UserError(f"Jobs may be running that the old state would kill ({error}). {advice}") from error
    if jobs:
        raise UserError(f"The old state would kill or forget the jobs in the queue ({len(jobs)}). {advice}")


def _replace(target: Installation, backup: Backup, folder: Path, *, with_state: bool) -> Path:
    try:
        _systemctl("stop", "slurmdbd", *(["slurmctld"] if with_state else []))
        mariadb.query(f"CREATE DATABASE IF NOT EXISTS `{mariadb.checked_name(target.database)}`")
        before = backups.create(folder, target, suffix="-before-restore")
        try:
            _load(target, backup.path, with_state=with_state)
        except BaseException:
            _load(target, before, with_state=with_state)
            raise
        _systemctl("stop", "slurmctld")  # it has the accounts of the old database in its memory
        # Since 24.11 this file also holds the old database's id for the cluster. slurmctld writes it anew.
        (target.state_folder / "clustername").unlink(missing_ok=True)
    finally:
        try:
            _start("slurmdbd", "sacctmgr", "show", "clusters")
        finally:
            _start("slurmctld", "sinfo")
    return before


def _load(target: Installation, backup: Path, *, with_state: bool) -> None:
    mariadb.query(f"DROP DATABASE IF EXISTS `{target.database}`; CREATE DATABASE `{target.database}`")
    mariadb.load(target.database, backup / backups.DATABASE)
    if f"{target.cluster}_job_table" in mariadb.tables(target.database):
        # A job that began after the backup will report its end under a row number that no new job may take.
        unused_row = time.time_ns() // 1_000_000
        mariadb.query(f"ALTER TABLE `{target.database}`.`{target.cluster}_job_table` AUTO_INCREMENT = {unused_row}")
    if with_state:
        state_archive.unpack(backup / backups.STATE, target.state_folder)


def _systemctl(*arguments: str) -> None:
    run_slurm("systemctl", *arguments, timeout_s=2 * _START_TIMEOUT_S)


def _start(service: str, *probe: str) -> None:
    _systemctl("start", service)
    deadline = time.monotonic() + _START_TIMEOUT_S
    while True:
        try:
            run_slurm(*probe)
            return
        except SlurmError as error:
            if time.monotonic() > deadline:
                raise UserError(f"{service} does not answer: {error}. See: journalctl -u {service}") from error
            time.sleep(0.5)
