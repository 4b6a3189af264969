"""The role slurm_backup writes these settings for `gpufleet backup` and for a restore."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from gpufleet.common.changes import Changes
from gpufleet.common.convert import from_json
from gpufleet.common.stored import Format

SETTINGS_FILE = Path("/etc/gpufleet/backup.json")

_FORMAT = Format("gpufleet backup settings", 1)


@dataclass(frozen=True)
class BackupSettings:
    folder: str = "/var/backups/gpufleet"
    copy_folder: str = ""
    max_age_s: int = 30 * 3600  # 0 without a schedule

    @classmethod
    def of_this_host(cls) -> BackupSettings:
        return _FORMAT.load(SETTINGS_FILE, partial(from_json, cls)) if SETTINGS_FILE.exists() else cls()

    def write(self, changes: Changes) -> bool:
        """Returns whether the file had other settings."""
        return changes.write(SETTINGS_FILE, _FORMAT.as_text(asdict(self)))
