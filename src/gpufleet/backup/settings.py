"""The role slurm_backup writes these settings for `gpufleet backup` and for a restore."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from gpufleet.common import convert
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
        return cls.load() if SETTINGS_FILE.exists() else cls()

    @classmethod
    def load(cls) -> BackupSettings:
        return _FORMAT.load(SETTINGS_FILE, lambda saved: convert.from_json(cls, saved))

    def save(self) -> None:
        SETTINGS_FILE.parent.mkdir(exist_ok=True)
        _FORMAT.save(SETTINGS_FILE, asdict(self))
