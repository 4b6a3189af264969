"""Pack and unpack a folder in which slurmctld or gpufleet keeps its state."""

from __future__ import annotations

import io
import os
import shutil
import sqlite3
import tarfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from gpufleet.errors import UserError

_LOCK = "lock"  # whoever unpacks may be holding it

# Says which entries, directly in the folder, are the service's. The others are neither packed nor touched.
IsOwn = Callable[[Path], bool]


def everything(_: Path) -> bool:
    return True


def pack(folder: Path, archive: Path, is_own: IsOwn = everything) -> None:
    """The services replace a file as a whole or append to it, so each is sound even while they run."""
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        for path in _files(folder, is_own):
            with suppress(FileNotFoundError):  # its job may have ended meanwhile
                content = _snapshot(path, archive.parent) if path.suffix == ".sqlite" else path.read_bytes()
                entry = tarfile.TarInfo(str(path.relative_to(folder)))
                entry.size, entry.mode = len(content), path.stat().st_mode & 0o777
                tar.addfile(entry, io.BytesIO(content))


def _files(folder: Path, is_own: IsOwn) -> Iterator[Path]:
    for path in _tree(folder, is_own):
        is_transient = path == folder / _LOCK or path.suffix.startswith(".sqlite-")
        if path.is_file() and not path.is_symlink() and not is_transient:
            yield path


def _tree(folder: Path, is_own: IsOwn) -> Iterator[Path]:
    for entry in sorted(filter(is_own, folder.iterdir())):
        yield entry
        for parent, folders, names in () if entry.is_symlink() else os.walk(entry):
            yield from (Path(parent, name) for name in sorted(folders + names))


def _snapshot(database: Path, scratch: Path) -> bytes:
    """SQLite changes its file in place, and keeps the newest rows in another. A damaged one is kept as it is."""
    copy = scratch / database.name
    try:
        source = sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True)
        with closing(source), closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        return copy.read_bytes()
    except sqlite3.DatabaseError as error:
        if "not a database" in str(error) or "malformed" in str(error):  # Python 3.9 has one class for every cause
            return database.read_bytes()
        raise UserError(f"{database} cannot be copied to {scratch}: {error}. Check both disks.") from error
    finally:
        copy.unlink(missing_ok=True)


def check(archive: Path) -> None:
    with tarfile.open(archive) as tar:
        for entry in tar:
            name = PurePosixPath(entry.name)
            if not entry.isfile() or name.is_absolute() or ".." in name.parts:
                raise UserError(f"{archive} holds {entry.name}, which gpufleet never packs. Use another backup.")


def unpack(archive: Path, folder: Path, is_own: IsOwn = everything) -> None:
    """The folder itself stays, as it may be a mount point. Its owner gets the files, whatever their id once was."""
    check(archive)
    for path in filter(is_own, folder.iterdir()):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink()
    with tarfile.open(archive) as tar:
        for entry in tar:
            if content := tar.extractfile(entry):
                path = folder / entry.name
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                path.write_bytes(content.read())
                path.chmod(entry.mode & 0o755)
    owner = folder.stat()
    for path in _tree(folder, is_own):
        os.chown(path, owner.st_uid, owner.st_gid)
