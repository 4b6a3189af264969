"""Find what provides a shared folder on this host: a mount, an automounter, or a disk that the host exports."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Prefer init's table: in a sandboxed service's own table, the mounts look read-only.
TABLES = (Path("/proc/1/mounts"), Path("/proc/self/mounts"))
EXPORTS = Path("/var/lib/nfs/etab")


class Mount(NamedTuple):
    kind: str
    is_read_only: bool = False
    is_map: bool = False  # an indirect autofs map: each folder in it is its own mount, and nothing else can be written


def table() -> dict[str, Mount]:
    """The mounts by mount point. Where several share a point, the last one counts."""
    try:
        rows = _rows(TABLES[0])
    except OSError:
        rows = _rows(TABLES[1])
    return {point: _mount(kind, options.split(",")) for _, point, kind, options, *_ in rows}


def of_share(path: str) -> Mount | None:
    """A share may be a folder of a mount, as with /home -> /lustre/home. The root file system counts if exported."""
    real, mounts = Path(os.path.realpath(path)), table()
    *folders, root = real, *real.parents
    if mount := next((mounts[str(folder)] for folder in folders if str(folder) in mounts), None):
        return mount
    return mounts.get(str(root)) if _is_exported([*folders, root]) else None


def is_automounted(path: str | Path) -> bool:
    """Whether the folders in it are those of an automounter's map."""
    mount = table().get(os.path.realpath(path))
    return bool(mount and mount.is_map)


def _is_exported(folders: list[Path]) -> bool:
    """It compares inodes, not names, because NFS 4 sites often export a bind mount, like /export/home."""
    for export, *_ in _rows(EXPORTS) if EXPORTS.exists() else ():
        with suppress(OSError):
            if any(folder.samefile(export) for folder in folders):
                return True
    return False


def _mount(kind: str, options: list[str]) -> Mount:
    return Mount(kind, "ro" in options, is_map=kind == "autofs" and "indirect" in options)


def _rows(file: Path) -> list[list[str]]:
    lines = os.fsdecode(file.read_bytes()).split("\n")
    rows = [(line, line.replace("\t", " ").split(" ")) for line in lines if line]
    return [list(map(_unescaped, fields)) if "\\" in line else fields for line, fields in rows]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
