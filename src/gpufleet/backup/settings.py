"""What the role slurm_backup tells `gpufleet backup` and a restore."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from gpufleet.common import convert
from gpufleet.common.stored import Format

SETTINGS_FILE = Path("/etc/gpufleet/backup.json")

_FORMAT = Format("gpufleet backup settings", 1)


@dataclass(frozen=True)
class Settings:
    folder: str = "/var/backups/gpufleet"
    copy_folder: str = ""
    max_age_s: int = 30 * 3600  # 0 without a schedule

    @classmethod
    def of_this_host(cls) -> Settings:
        return cls.load() if SETTINGS_FILE.exists() else cls()

    @classmethod
    def load(cls) -> Settings:
        return _FORMAT.load(SETTINGS_FILE, lambda saved: convert.from_json(cls, saved))

    def save(self) -> None:
        SETTINGS_FILE.parent.mkdir(exist_ok=True)
        _FORMAT.save(SETTINGS_FILE, asdict(self))
