"""Restore a backup. It makes all checks before the first change, and backs up what it replaces."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from gpufleet.backup import backups, second_copy, services, state_archive
from gpufleet.backup.backups import BENCHMARKS, DATABASE, HEALTH, STATE, Backup
from gpufleet.backup.scheduled import BackupSettings
from gpufleet.backup.source import BackupSource
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.common.systemd import is_active, is_enabled
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import mariadb, old_queue
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRestore

_HEALTH_SERVICE = "gpufleet-controller"
_OPTIONS = {DATABASE: "database", STATE: "state", HEALTH: "health", BENCHMARKS: "benchmarks"}
_DESCRIPTIONS = {
    DATABASE: "the database",
    STATE: "slurmctld's state",
    HEALTH: "the health service's records",
    BENCHMARKS: "the benchmarks' records",
}


def restore(request: dict[str, Any]) -> dict[str, Any]:
    settings = BackupSettings.of_this_host()
    folder = Path(request["folder"] or settings.folder)
    with backups.exclusively(folder):
        target, backup = BackupSource.of_this_host(), _find(request["backup"], folder, settings.copy_folder)
        backup.refuse_mismatch(target.cluster, target.slurm_release)
        backup.verify()
        parts = _chosen_parts(request, backup, target)
        unfinished = UnfinishedRestore.load()
        if unfinished and not all(request[part] for part in unfinished.parts):
            raise UserError(unfinished.advice)
        for archive in set(parts) - {DATABASE}:
            state_archive.check(backup.path / archive)
        if target.database and DATABASE in parts and not request["overwrite"]:
            _refuse_to_overwrite(target.database)
        if STATE in parts and not request["discard_jobs"]:
            old_queue.refuse_to_lose_jobs()
        what = f"{' and '.join(_DESCRIPTIONS[part] for part in parts)} from {backup.path}"
        if request["check"]:
            return {"changes": [f"Would restore {what}."]}
        with CampaignStore(target.benchmark_folder).locked() if BENCHMARKS in parts else nullcontext():
            return {"changes": [f"Restored {what}.", *_replace(target, backup, folder, parts, unfinished)]}


def _find(name: str, folder: Path, copy_folder: str) -> Backup:
    """There is no "latest": after a loss, the latest backup may well be one of the empty database."""
    if name and (folder / name).is_dir():
        return Backup.at(folder / name)
    if name and copy_folder and Path(copy_folder, name).is_dir():
        second_copy.require_safe(Path(copy_folder))
        return Backup.at(Path(copy_folder, name))
    message = f"There is no backup {folder / name}." if name else "Name the backup to restore (restore_from)."
    for place in [folder, Path(copy_folder)] if copy_folder else [folder]:
        choices = ", ".join(path.name for path in backups.stored_in(place)) or "none"
        message += f" In {place} on the controller: {choices}."
    raise UserError(message)


def _chosen_parts(request: dict[str, Any], backup: Backup, target: BackupSource) -> list[str]:
    parts = [part for part, switch in _OPTIONS.items() if request[switch]]
    if not (target.database and DATABASE in backup.checksums):
        parts = [part for part in parts if part != DATABASE]
    elif STATE in parts and DATABASE not in parts:
        raise UserError(
            "The old queue would overwrite the records of finished jobs. Run without restore_database=false."
        )
    if not parts:
        raise UserError(
            "There is nothing to restore: restore_database is false, or the backup or the cluster has no database. "
            "Add -e restore_state=true, restore_health=true or restore_benchmarks=true."
        )
    for part in parts:
        if part not in backup.checksums:
            raise UserError(
                f"{backup.path} lacks {_DESCRIPTIONS[part]}. "
                f"Run without restore_{_OPTIONS[part]}, or use another backup."
            )
    return parts


def _refuse_to_overwrite(database: str) -> None:
    """What slurmdbd and slurmctld put into an empty database by themselves does not count."""
    jobs = accounts = 0
    for table in mariadb.tables(database):
        count = f"SELECT COUNT(*) FROM `{database}`.`{table}`"
        if table.endswith("_job_table"):
            jobs += int(mariadb.query(f"{count} WHERE time_end > 0")[0])
        elif table.endswith("_assoc_table"):
            accounts += int(mariadb.query(f"{count} WHERE user = '' AND acct != 'root' AND NOT deleted")[0])
    if jobs or accounts:
        raise UserError(
            f"The database {database} is not empty (finished jobs: {jobs}, accounts: {accounts}). "
            "To replace it, add -e restore_overwrite=true. It is backed up first."
        )


def _replace(
    target: BackupSource, backup: Backup, folder: Path, parts: list[str], unfinished: UnfinishedRestore | None
) -> list[str]:
    made_at = backups.made_at(backup.path)
    present = old_queue.StateBeforeRestore.read(target.cluster, target.database, made_at) if STATE in parts else None
    if present and unfinished and unfinished.present:
        present = present.joined_with(unfinished.present)
    with _services_stopped(target, parts):
        if target.database and DATABASE in parts:
            mariadb.query(f"CREATE DATABASE IF NOT EXISTS `{mariadb.checked_name(target.database)}`")
        if HEALTH in parts:
            for files in backups.archived_files(target)[HEALTH]:
                files.folder.mkdir(0o700, parents=True, exist_ok=True)
        before = backups.create(folder, target, suffix=backups.BEFORE_RESTORE)
        kept = unfinished.before if unfinished else str(before)
        UnfinishedRestore(str(backup.path), [_OPTIONS[part] for part in parts], kept, present).save()
        report = [f"The replaced data is kept in {kept}."]
        try:
            if present:
                old_queue.pause_scheduling(present)
            _load(target, backup.path, parts)
            if DATABASE in parts:
                services.systemctl("stop", "slurmctld")  # it still has the old database's accounts in memory
                # Since 24.11 this file also has the cluster's id in the old database. slurmctld writes it again.
                (target.state_folder / "clustername").unlink(missing_ok=True)
            if present:
                with services.running(_slurm_daemons(target)):
                    report += old_queue.reconcile(present)
        except BaseException:
            _load(target, before, parts)
            if not unfinished:  # not in a finally: if that load fails, the old queue is still there
                _finish(present)
            raise
        _finish(present)
    return report


def _finish(present: old_queue.StateBeforeRestore | None) -> None:
    if present:
        old_queue.resume_scheduling()
    UnfinishedRestore.forget()


def _load(target: BackupSource, backup: Path, parts: list[str]) -> None:
    if target.database and DATABASE in parts:
        backups.load_database(backup, target.database, target.cluster)
    for archive, file_sets in backups.archived_files(target).items():
        if archive in parts:
            state_archive.unpack(backup / archive, *file_sets)


def _slurm_daemons(target: BackupSource) -> list[str]:
    return ["slurmdbd", "slurmctld"] if target.database else ["slurmctld"]


@contextmanager
def _services_stopped(target: BackupSource, parts: list[str]) -> Iterator[None]:
    daemons = _slurm_daemons(target) if {DATABASE, STATE} & set(parts) else []
    # If the restored state lacks a drain, gpufleet-controller would think that an admin has resumed the node.
    needs_health_stopped = {HEALTH, STATE} & set(parts) and (is_enabled(_HEALTH_SERVICE) or is_active(_HEALTH_SERVICE))
    stopped = [*daemons, _HEALTH_SERVICE] if needs_health_stopped else daemons
    with ExitStack() as restarts:  # each is started even if the one before it fails
        for service in reversed(stopped):
            restarts.callback(services.start, service)
            if service != "slurmctld" or STATE in parts:  # it can serve users while the database loads
                services.systemctl("stop", service)
        yield
