"""A folder on the admin's machine that shows the configuration which the hosts would get."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from gpufleet.common.files import write_atomically
from gpufleet.errors import UserError

# Marks the folder as ours, too.
_GITIGNORE = b"# Written by gpufleet's render.yml. These files may hold secrets.\n*\n"


def show_in(folder: Path, program: str, files: Mapping[str, str], check: bool) -> dict[str, tuple[str, str]]:
    """Make folder/program hold just these files. Gives the old and the new text of those that differ."""
    try:
        _refuse_foreign(folder)
        root = folder / program
        old = {path: path.read_text("utf-8", "replace") for path in root.rglob("*") if path.is_file()}
        new = {root / name: text for name, text in files.items()}
        differing = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
        if not check:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(folder / ".gitignore", _GITIGNORE)
            for path in differing:
                _replace(path, new.get(path))
    except OSError as error:
        raise UserError(f"{error.filename or folder}: {error.strerror}. Name another render_folder.") from error
    return {str(path): (old.get(path, ""), new.get(path, "")) for path in differing}


def _refuse_foreign(folder: Path) -> None:
    """Like /etc, where slurm/slurm.conf is the real one."""
    mark = folder / ".gitignore"
    if folder.exists() and any(folder.iterdir()) and not (mark.is_file() and mark.read_bytes() == _GITIGNORE):
        raise UserError(f"{folder}: holds files that were not rendered. Make render_folder a new or empty folder.")


def _replace(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text, 0o600)
