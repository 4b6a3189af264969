"""Pack and unpack the folders in which slurmctld and gpufleet keep their state."""

from __future__ import annotations

import io
import os
import sqlite3
import tarfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from gpufleet.common.state_root import FileSet, delete
from gpufleet.errors import UserError
from gpufleet.slurm.setup.standby_guard import STAMP_NAME


def pack(archive: Path, *file_sets: FileSet) -> None:
    """The services only append to a file or replace all of it, so they can keep running.

    The other plain files of the first folder are packed too. Slurm's JWT key, for example, is in StateSaveLocation.
    """
    entries = {path.name: path for path in FileSet(file_sets[0].folder).paths() if path.is_file()}
    entries.update({path.name: path for files in file_sets for path in files.paths()})
    entries.pop(STAMP_NAME, None)  # an old stamp would let a standby with old files take over
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        for top in entries.values():
            for path in filter(_is_packed, _tree(top)):
                with suppress(FileNotFoundError):  # its job may have ended since
                    content = _snapshot(path, archive.parent) if path.suffix == ".sqlite" else path.read_bytes()
                    entry = tarfile.TarInfo(str(path.relative_to(top.parent)))
                    entry.size, entry.mode = len(content), path.stat().st_mode & 0o777
                    tar.addfile(entry, io.BytesIO(content))


def _is_packed(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and not path.suffix.startswith(".sqlite-")


def _tree(top: Path) -> Iterator[Path]:
    yield top
    for parent, _, names in () if top.is_symlink() else os.walk(top):
        yield from (Path(parent, name) for name in sorted(names))


def _snapshot(database: Path, scratch: Path) -> bytes:
    """Copy through SQLite, which has the newest rows in a second file. A damaged database is copied byte by byte."""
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
                raise UserError(f"{archive} contains {entry.name}, which gpufleet never packs. Use another backup.")


def unpack(archive: Path, *file_sets: FileSet, with_other_files: bool = True) -> None:
    """Replace the file sets. Any other file of the archive is written only if it is missing, and none is deleted."""
    check(archive)
    delete(path for files in file_sets for path in files.paths())
    with tarfile.open(archive) as tar:
        for entry in tar:
            top, *rest = PurePosixPath(entry.name).parts
            folder = next((files.folder for files in file_sets if files.includes(top)), None)
            is_missing = with_other_files and not rest and not os.path.lexists(file_sets[0].folder / top)
            if (folder or is_missing) and (content := tar.extractfile(entry)):
                _write(folder or file_sets[0].folder, entry, content.read())


def _write(folder: Path, entry: tarfile.TarInfo, content: bytes) -> None:
    """The owner of the folder gets the file, since SlurmUser may have another uid on a new controller."""
    owner, path = folder.stat(), folder / entry.name
    for parent in reversed(path.parents):
        if not parent.exists():
            parent.mkdir(0o700)
            os.chown(parent, owner.st_uid, owner.st_gid)
    path.write_bytes(content)
    path.chmod(entry.mode & 0o755)
    os.chown(path, owner.st_uid, owner.st_gid)
