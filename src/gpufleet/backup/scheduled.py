"""Set up the scheduled backup, run it, and write its metrics."""

from __future__ import annotations

import calendar
import re
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpufleet.backup import backups, second_copy
from gpufleet.backup.source import BackupSource, require_readable_database
from gpufleet.common.changes import Changes
from gpufleet.common.convert import from_json
from gpufleet.common.metrics import MetricsFile, gauge
from gpufleet.common.state_root import Folders
from gpufleet.common.stored import Format
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRestore

SETTINGS_FILE = Path("/etc/gpufleet/backup.json")

_LONGEST_RUN_S = 6 * 3600  # the service's TimeoutStartSec
_ELAPSE = re.compile(r"(?:Next elapse|#[0-9]+): \w+ (\S+ \S+) UTC")
_FORMAT = Format("gpufleet backup settings", 1)


@dataclass(frozen=True)
class BackupSettings:
    """The role slurm_backup writes them for `gpufleet backup` and for a restore."""

    folder: str = "/var/backups/gpufleet"
    copy_folder: str = ""
    max_age_s: int = 30 * 3600  # 0 without a schedule

    @classmethod
    def of_this_host(cls) -> BackupSettings:
        return _FORMAT.load(SETTINGS_FILE, partial(from_json, cls)) if SETTINGS_FILE.exists() else cls()

    def write(self, changes: Changes) -> bool:
        """Returns whether the file had other settings."""
        return changes.write(SETTINGS_FILE, _FORMAT.as_text(asdict(self)))


def metrics_file() -> Path:
    return Folders.load().metrics / "backup.prom"


def configure(request: dict[str, Any]) -> dict[str, Any]:
    """Test new settings with a backup, which also gives the alerts a first time. No old backup is deleted."""
    changes, settings = Changes(request), _settings_for(request)
    if settings.max_age_s:
        require_readable_database()
    if settings.max_age_s and settings.copy_folder:
        second_copy.require_safe(Path(settings.copy_folder))
        second_copy.require_writable(Path(settings.copy_folder))
    if is_new := settings.write(changes):
        changes.remove(metrics_file())
    if not settings.max_age_s:  # the alerts would take a missing file for a lost one, and go on firing
        changes.write(metrics_file(), "gpufleet_backup_max_age_seconds 0\n")
    folders = [Path(folder) for folder in (settings.folder, settings.copy_folder) if folder]
    is_tested = not is_new and metrics_file().exists() and all(map(backups.last_made_at, folders))
    if settings.max_age_s and not is_tested and changes.record(f"back up to {' and '.join(map(str, folders))}"):
        back_up(settings, keep=None)
    return changes.result()


def copy_folder_for(request: Mapping[str, Any]) -> str:
    """Empty if there is no second copy."""
    if request["copy_folder"] is not None:
        return str(request["copy_folder"])
    return str(Path(request["shares"][0], ".gpufleet-backups", request["cluster"])) if request["shares"] else ""


def _settings_for(request: dict[str, Any]) -> BackupSettings:
    folder, copy_folder, schedule = request["folder"], copy_folder_for(request), request["schedule"]
    if schedule and request["copy_folder"] is None and not copy_folder:
        raise UserError(
            "The backups would be lost with the controller. "
            f"Name a share in base_shared_mounts, or {second_copy.CHOICES}."
        )
    if copy_folder and (not Path(copy_folder).is_absolute() or Path(copy_folder) == Path(folder)):
        raise UserError(f"slurm_backup_copy_folder is {copy_folder!r}. Make it an absolute path other than {folder}.")
    return BackupSettings(folder, copy_folder, _longest_gap_s(schedule) + _LONGEST_RUN_S if schedule else 0)


def _longest_gap_s(schedule: str) -> int:
    """Count from a fixed day, so that every run gets the same result."""
    argv = ["systemd-analyze", "calendar", "--base-time=2024-01-01 UTC", "--iterations=1000", "--", schedule]
    elapses = _ELAPSE.findall(attempt(*argv, TZ="UTC").stdout)
    times = [calendar.timegm(time.strptime(elapse, "%Y-%m-%d %H:%M:%S")) for elapse in elapses]
    if len(times) < 2:
        raise UserError(
            f'slurm_backup_schedule is {schedule!r}. Make it a time that repeats, like "03:30" or "weekly".'
        )
    return max(later - earlier for earlier, later in zip(times, times[1:]))


def back_up(settings: BackupSettings, keep: int | None) -> Path:
    """If the share for the second copy is not mounted, the first copy is still made."""
    folder, failed = Path(settings.folder), True
    with backups.exclusively(folder):
        try:
            if unfinished := UnfinishedRestore.load():  # backups of a half-loaded database would replace the good ones
                raise UserError(unfinished.advice)
            newest = backups.create(folder, BackupSource.of_this_host())
            if keep:
                backups.rotate(folder, newest, keep)
            if settings.copy_folder:
                second_copy.add(newest, Path(settings.copy_folder), keep)
            failed = False
        finally:
            write_metrics(settings, failed=failed)
    return newest


def write_metrics(settings: BackupSettings, *, failed: bool) -> None:
    if not settings.max_age_s:
        return
    made_at = backups.last_made_at(Path(settings.folder))
    readings = (
        ("last_success_timestamp_seconds", "When the newest backup was made, or 0", made_at),
        ("failed", "1 if the last backup, or its second copy, failed or was killed", failed),
        ("max_age_seconds", "The age at which a scheduled backup is overdue", settings.max_age_s),
    )
    MetricsFile(metrics_file()).write(
        line for name, meaning, value in readings for line in gauge(f"backup_{name}", meaning, [({}, value)])
    )
