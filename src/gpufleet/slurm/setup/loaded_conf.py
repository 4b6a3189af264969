"""The files that each daemon last took up. With them, the next run finishes one that was cut off."""

from __future__ import annotations

from pathlib import Path

from gpufleet.common.stored import Format
from gpufleet.common.systemd import is_active
from gpufleet.slurm.conf.model import HEADER, Files
from gpufleet.slurm.setup.conf_files import files_in_use

_FOLDER = Path("/var/lib/gpufleet/slurm")
_FORMAT = Format("loaded Slurm configuration", 1)


def last_loaded_by(daemon: str) -> Files:
    """Empty if that is not known. A daemon that gpufleet has not yet configured runs on the site's own files."""
    path = _FOLDER / f"{daemon}.json"
    if path.exists():
        return _FORMAT.load(path, lambda record: dict(record["files"]))
    files = files_in_use()
    return {} if files.get("slurm.conf", HEADER).startswith(HEADER) else files


def remember(daemon: str, files: Files) -> None:
    _FOLDER.mkdir(0o755, parents=True, exist_ok=True)
    _FORMAT.save(_FOLDER / f"{daemon}.json", {"files": files})


def remember_foreign_files() -> None:
    """Before any host's files change, since a node may get the controller's by a share, or from slurmctld."""
    for daemon in ("slurmctld", "slurmd"):
        if not (_FOLDER / f"{daemon}.json").exists() and is_active(daemon) and (files := last_loaded_by(daemon)):
            remember(daemon, files)
