"""Copy each backup off the controller. It has secrets, so the shared folder is checked first."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from gpufleet.backup import backups
from gpufleet.common import mounts
from gpufleet.common.files import explained
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError

CHOICES = 'set slurm_backup_copy_folder to storage outside the controller, or to "" if you need no second copy'


def add(backup: Path, folder: Path, keep: int | None) -> None:
    advice = f"Free space on the share and export it to the controller without root squashing, or {CHOICES}."
    with explained(f"{backup} is complete, but cannot be copied to {folder}", advice):
        require_safe(folder)
        for path in (*reversed(folder.parents), folder):
            if not path.exists():
                path.mkdir(0o700)
        require_safe(folder)  # again: the new folder's owner shows whether the share squashes root
        copy = backups.copy(backup, folder)
        if keep:
            backups.rotate(folder, copy, keep)


def require_safe(folder: Path) -> None:
    """The folder may not exist yet. A user who can replace a parent folder could read or forge the backups."""
    real = Path(os.path.realpath(folder))
    existing = [path for path in (real, *real.parents) if os.path.lexists(path)]
    if _is_on_own_disk(existing[0]):
        raise UserError(f"{folder} is on the controller's own disk. Mount the share, or {CHOICES}.")
    for path in (*existing, *(path for path in (folder, *folder.parents) if path.is_symlink())):
        found = path.lstat()
        if found.st_uid not in (0, os.geteuid()):
            raise UserError(
                f"{path} does not belong to root, so backups in {folder} would not be private. "
                f"Give it to root and export the share to the controller without root squashing, or {CHOICES}."
            )
        closed = 0o077 if path == real else 0 if found.st_mode & stat.S_ISVTX else 0o022
        if found.st_mode & closed and not path.is_symlink():
            raise UserError(
                f"{path} is open to others, so backups in {folder} would not be private. "
                f"Protect it with chmod {'700' if path == real else 'go-w'}, or {CHOICES}."
            )


def require_writable(folder: Path) -> None:
    """os.access asks the NFS server, so it detects root squashing without writing."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if mounts.is_automounted(nearest):
        raise UserError(
            f"An automounter makes the folders in {nearest}, so backups cannot be copied to {folder}. "
            f"Add that folder to its map, or {CHOICES}."
        )
    if not os.access(nearest, os.W_OK):
        raise UserError(
            f"root cannot write to {nearest}, so backups cannot be copied to {folder}. "
            f"Export the share to the controller without root squashing, or {CHOICES}."
        )


def _is_on_own_disk(path: Path) -> bool:
    """Also true for the empty mount point of a share that is not mounted."""
    return _mount_point(path) in ("/", _mount_point(Path("/var")))


def _mount_point(path: Path) -> str:
    found = attempt("findmnt", "--noheadings", "--first-only", "--output=TARGET", f"--target={path}")
    if found.exit_code:
        raise UserError(f"The file system of {path} cannot be found: {found.stderr.strip()}. Does the share hang?")
    return found.stdout.strip()
