"""Pack and unpack slurmctld's state: the queue with its scripts, drains, reservations and fair-share usage."""

from __future__ import annotations

import io
import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from gpufleet.errors import UserError


def pack(folder: Path, archive: Path) -> None:
    """slurmctld replaces each file as a whole, so each is sound even while it runs."""
    if not folder.is_dir():
        raise UserError(f"{folder}, the StateSaveLocation in slurm.conf, is not a folder. Is it mounted?")
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        for path in _files(folder):
            with suppress(FileNotFoundError), path.open("rb") as file:  # its job may have ended meanwhile
                content, entry = file.read(), tarfile.TarInfo(str(path.relative_to(folder)))
                entry.size, entry.mode = len(content), os.fstat(file.fileno()).st_mode & 0o777
                tar.addfile(entry, io.BytesIO(content))


def _files(folder: Path) -> Iterator[Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    return (path for path in paths if path.is_file() and not path.is_symlink())


def check(archive: Path) -> None:
    with tarfile.open(archive) as tar:
        for entry in tar:
            name = PurePosixPath(entry.name)
            if not entry.isfile() or name.is_absolute() or ".." in name.parts:
                raise UserError(f"{archive} holds {entry.name}, which gpufleet never packs. Use another backup.")


def unpack(archive: Path, folder: Path) -> None:
    """The folder itself stays, as it may be a mount point. Its owner gets the files, whatever their id once was."""
    check(archive)
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    with tarfile.open(archive) as tar:
        for entry in tar:
            if content := tar.extractfile(entry):
                path = folder / entry.name
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                path.write_bytes(content.read())
                path.chmod(entry.mode & 0o755)
    owner = folder.stat()
    for path in folder.rglob("*"):
        os.chown(path, owner.st_uid, owner.st_gid)
