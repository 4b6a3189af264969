"""What holds a shared folder on this host: a mount, an automounter, or the disk that the host itself exports."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# As init sees them, because a sandboxed service sees its own as read-only.
TABLES = (Path("/proc/1/mounts"), Path("/proc/self/mounts"))
EXPORTS = Path("/var/lib/nfs/etab")


class Mount(NamedTuple):
    kind: str
    is_read_only: bool = False
    is_map: bool = False  # autofs mounts each folder in it by itself, and nothing can be written beside those


def table() -> dict[str, Mount]:
    """By mount point, the one on top."""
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
    """Not by name, since NFS 4 sites often export a bind mount, like /export/home."""
    for export, *_ in _rows(EXPORTS) if EXPORTS.exists() else ():
        with suppress(OSError):
            if any(folder.samefile(export) for folder in folders):
                return True
    return False


def _mount(kind: str, options: list[str]) -> Mount:
    return Mount(kind, "ro" in options, is_map=kind == "autofs" and "indirect" in options)


def _rows(file: Path) -> list[list[str]]:
    lines = os.fsdecode(file.read_bytes()).split("\n")
    return [[_unescaped(field) for field in re.split("[ \t]", line)] for line in lines if line]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
