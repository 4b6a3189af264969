"""A backup is a private folder, named after its time, with the database, the state and their checksums."""

from __future__ import annotations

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

from gpufleet.errors import UserError
from gpufleet.slurm.accounting import mariadb, state_archive
from gpufleet.slurm.accounting.installation import Installation
from gpufleet.stored import Format

DEFAULT_FOLDER = Path("/var/backups/gpufleet")
DATABASE, STATE, _MANIFEST = "database.sql.gz", "state.tar.gz", "manifest.json"

_FORMAT = Format("gpufleet backup", 1)
_ROUTINE_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z")


@dataclass(frozen=True)
class Backup:
    path: Path
    cluster: str
    slurm_release: str
    checksums: dict[str, str]

    @classmethod
    def at(cls, path: Path) -> Backup:
        def build(manifest: Any) -> Backup:
            checksums = {name: manifest["sha256"][name] for name in (DATABASE, STATE)}
            return cls(path, str(manifest["cluster"]), str(manifest["slurm_release"]), checksums)

        return _FORMAT.load(path / _MANIFEST, build)

    def verify(self) -> None:
        for name, checksum in self.checksums.items():
            if not (self.path / name).is_file() or _sha256(self.path / name) != checksum:
                raise UserError(f"{self.path / name} is missing or damaged. Copy it again, or use another backup.")


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Keeps a scheduled backup from copying a half-restored database, and turns OS errors into messages."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (folder / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
    except BlockingIOError as error:
        raise UserError(f"Another backup or restore is using {folder}. Wait for it to end.") from error
    except OSError as error:
        raise UserError(
            f"{error.filename or folder}: {error.strerror}. Run this as root on the controller, with room in {folder}."
        ) from error


def create(folder: Path, source: Installation, suffix: str = "") -> Path:
    """The backup gets its name only when it is whole. One with a suffix is never rotated out."""
    partial = folder / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(0o700)
    try:
        mariadb.dump(source.database, partial / DATABASE)
        state_archive.pack(source.state_folder, partial / STATE)
        checksums = {name: _sha256(partial / name) for name in (DATABASE, STATE)}
        _FORMAT.save(
            partial / _MANIFEST, {"cluster": source.cluster, "slurm_release": source.slurm_release, "sha256": checksums}
        )
        for path in partial.iterdir():
            path.chmod(0o600)
            with path.open("rb") as file:
                os.fsync(file.fileno())
        names = (time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(at)) + suffix for at in itertools.count(int(time.time())))
        return partial.rename(next(folder / name for name in names if not (folder / name).exists()))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def stored_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path.parent for path in folder.glob(f"[!.]*/{_MANIFEST}"))


def rotate(folder: Path, newest: Path, keep: int) -> None:
    """What is renamed, unreadable, of a newer format or another cluster's is neither counted nor removed."""
    cluster, others = Backup.at(newest).cluster, []
    for path in stored_in(folder):
        with suppress(UserError):
            if path != newest and _ROUTINE_NAME.fullmatch(path.name) and Backup.at(path).cluster == cluster:
                others.append(path)
    for path in others[: max(0, len(others) + 1 - keep)]:
        shutil.rmtree(path)


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
