"""Write the configuration that the hosts would get into a folder on the admin's machine."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from gpufleet.common.files import write_atomically
from gpufleet.errors import UserError

# It also marks the folder as ours.
_GITIGNORE = b"# Written by gpufleet's render.yml. These files may hold secrets.\n*\n"
_HIDDEN = "(not shown, because the files may contain secrets)\n"

Diff = dict[str, str]  # of one file, as Ansible shows it


def show_in(folder: Path, program: str, files: Mapping[str, str], check: bool, secret: bool = False) -> list[Diff]:
    """Make folder/program contain exactly these files. The diffs have no text if the old or new files are secret."""
    root, secret_mark = folder / program, folder / f".{program}-has-secrets"
    try:
        _refuse_foreign(folder)
        old = {path: path.read_text("utf-8", "replace") for path in root.rglob("*") if path.is_file()}
        new = {root / name: text for name, text in files.items()}
        differing = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
        is_hidden = secret or secret_mark.exists()
        if not check:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(folder / ".gitignore", _GITIGNORE)
            if secret:
                secret_mark.touch(0o600)
            for path in differing:
                _replace(path, new.get(path))
            if not secret:
                secret_mark.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"{error.filename or folder}: {error.strerror}. Choose another render_folder.") from error
    if is_hidden:
        old, new = {}, dict.fromkeys(differing, _HIDDEN)
    return [
        {"before_header": str(path), "after_header": str(path), "before": old.get(path, ""), "after": new.get(path, "")}
        for path in differing
    ]


def _refuse_foreign(folder: Path) -> None:
    """With render_folder=/etc, for example, the real slurm.conf would be overwritten."""
    mark = folder / ".gitignore"
    if folder.exists() and any(folder.iterdir()) and not (mark.is_file() and mark.read_bytes() == _GITIGNORE):
        raise UserError(f"{folder} has files that were not rendered. Set render_folder to a new or empty folder.")


def _replace(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text, 0o600)
