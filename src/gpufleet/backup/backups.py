"""A backup is a private folder, named after its time, with the database, the services' state and their checksums."""

from __future__ import annotations

import calendar
import fcntl
import hashlib
import itertools
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.backup import state_archive
from gpufleet.backup.source import BackupSource
from gpufleet.common.state_root import CONTROLLER_FILES, JOB_HISTORY_FILES, FileSet
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import mariadb

DATABASE, STATE, HEALTH, BENCHMARKS = "database.sql.gz", "state.tar.gz", "health.tar.gz", "benchmarks.tar.gz"
NODES = "nodes.tar.gz"
BEFORE_RESTORE = "-before-restore"

_MANIFEST = "manifest.json"
_FORMAT = Format("gpufleet backup", 2)  # version 1 has the database and the state, and names no machine
_TIME = "%Y%m%dT%H%M%SZ"
_USUAL_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z")
_MACHINE_ID = Path("/etc/machine-id")
# StateSaveLocation may be /var/spool, or also be slurmd's spool. cred_state is slurmd's.
_SLURMCTLD_FILES = (
    r"((?!cred_state)\w+_state|assoc_usage|qos_usage|last_tres|last_config_lite|priority_last_decay_ran)(\.old|\.new)?"
    r"|clustername|heartbeat|dbd\.messages|crontab|hash\.[0-9]"
)


@dataclass(frozen=True)
class Backup:
    path: Path
    cluster: str
    slurm_release: str
    machine: str
    checksums: dict[str, str]

    @classmethod
    def at(cls, path: Path) -> Backup:
        def build(manifest: Any) -> Backup:
            listed = manifest["sha256"]
            names = [STATE, *(name for name in (DATABASE, HEALTH, BENCHMARKS, NODES) if name in listed)]
            origin = manifest["cluster"], manifest["slurm_release"], manifest.get("machine", "")
            cluster, slurm_release, machine = map(str, origin)
            return cls(path, cluster, slurm_release, machine, {name: listed[name] for name in names})

        return _FORMAT.load(path / _MANIFEST, build)

    def refuse_mismatch(self, cluster: str, slurm_release: str) -> None:
        if self.cluster != cluster:
            raise UserError(
                f"{self.path} is from the cluster {self.cluster}, but this is {cluster}. "
                "Use another backup, or set slurm_cluster_name to match."
            )
        if self.slurm_release > slurm_release:
            raise UserError(
                f"{self.path} is from Slurm {self.slurm_release}, which {slurm_release} cannot read. "
                "Upgrade Slurm, or use an older backup."
            )

    def verify(self) -> None:
        for name, checksum in self.checksums.items():
            if not (self.path / name).is_file() or _sha256(self.path / name) != checksum:
                raise UserError(f"{self.path / name} is missing or damaged. Copy it again, or use another backup.")


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Lock the folder, so that no backup copies a half-restored database. OS errors become messages."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (folder / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
    except BlockingIOError as error:
        raise UserError(f"Another backup or restore is using {folder}. Wait for it to end.") from error
    except OSError as error:
        raise UserError(
            f"{error.filename or folder}: {error.strerror}. "
            f"Run this as root on the controller, with free space in {folder}."
        ) from error


def archived_files(source: BackupSource) -> dict[str, list[FileSet]]:
    """For each archive, the files that a restore replaces."""
    return {
        STATE: [FileSet(source.state_folder, _SLURMCTLD_FILES)],
        HEALTH: [
            FileSet(source.health_folder, CONTROLLER_FILES),
            FileSet(source.job_history_folder, JOB_HISTORY_FILES),
        ],
        BENCHMARKS: [FileSet(source.benchmark_folder)],
        NODES: [FileSet(source.state_root, "maintenance|power|retired")],
    }


def load_database(backup: Path, database: str, cluster: str) -> None:
    mariadb.query(f"DROP DATABASE IF EXISTS `{mariadb.checked_name(database)}`; CREATE DATABASE `{database}`")
    mariadb.load(database, backup / DATABASE)
    if f"{cluster}_job_table" in mariadb.tables(database):
        # A job that started after the backup reports its end with its row number. No new job may get that number.
        unused_row = time.time_ns() // 1_000_000
        mariadb.query(f"ALTER TABLE `{database}`.`{cluster}_job_table` AUTO_INCREMENT = {unused_row}")


def create(folder: Path, source: BackupSource, suffix: str = "") -> Path:
    """Rotation never deletes a backup that has a suffix."""
    if not source.state_folder.is_dir():
        raise UserError(f"{source.state_folder}, the StateSaveLocation in slurm.conf, is not a folder. Is it mounted?")
    with _partial(folder) as partial:
        if source.database:
            mariadb.dump(source.database, partial / DATABASE)
        queue_read_at = int(time.time())  # a rebuild judges the running jobs by this, and packing may take minutes
        for name, file_sets in archived_files(source).items():
            if any(files.folder.is_dir() for files in file_sets):
                state_archive.pack(partial / name, *file_sets)
        origin = {"cluster": source.cluster, "slurm_release": source.slurm_release, "machine": _this_machine()}
        checksums = {path.name: _sha256(path) for path in sorted(partial.iterdir())}
        _FORMAT.save(partial / _MANIFEST, {**origin, "sha256": checksums})
        names = (time.strftime(_TIME, time.gmtime(at)) + suffix for at in itertools.count(queue_read_at))
        return _finish(partial, next(folder / name for name in names if not (folder / name).exists()))


def copy(backup: Path, folder: Path) -> Path:
    with _partial(folder) as partial:
        for path in backup.iterdir():
            shutil.copyfile(path, partial / path.name)
        Backup.at(partial).verify()
        return _finish(partial, folder / backup.name)


@contextmanager
def _partial(folder: Path) -> Iterator[Path]:
    """A backup gets its name only when it is complete."""
    partial = folder / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(0o700)
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _finish(partial: Path, name: Path) -> Path:
    for path in partial.iterdir():
        path.chmod(0o600)
        with path.open("rb") as file:
            os.fsync(file.fileno())
    return partial.rename(name)


def stored_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path.parent for path in folder.glob(f"[!.]*/{_MANIFEST}"))


def made_at(backup: Path) -> float:
    """Take the time from the name, because copying changes the files' times. A renamed backup has only those."""
    try:
        return calendar.timegm(time.strptime(backup.name.partition("-")[0], _TIME))
    except ValueError:
        return (backup / _MANIFEST).stat().st_mtime


def last_made_at(folder: Path) -> float:
    """0 if there is none. A backup made just before a restore may contain the damage, so it does not count."""
    return max((made_at(path) for path in stored_in(folder) if not path.name.endswith(BEFORE_RESTORE)), default=0)


def rotate(folder: Path, newest: Path, keep: int) -> None:
    """Delete the oldest backups. Ignore those that are renamed, unreadable, of a newer format or of another cluster.

    Ignore another machine's too. Otherwise a new controller's empty backups would replace those of the lost one.
    """
    ours, others = Backup.at(newest), []
    for path in stored_in(folder):
        with suppress(UserError):
            other = Backup.at(path)
            is_ours = other.cluster == ours.cluster and other.machine in (ours.machine, "")
            if is_ours and path != newest and _USUAL_NAME.fullmatch(path.name):
                others.append(path)
    for path in others[: max(0, len(others) + 1 - keep)]:
        shutil.rmtree(path)


def _this_machine() -> str:
    return _sha256(_MACHINE_ID) if _MACHINE_ID.exists() else ""


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
