"""Remember the files that each daemon last loaded, so that the next run can finish one that was interrupted."""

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
    _FORMAT.save(_FOLDER / f"{daemon}.json", {"files": files}, make_folder=True)


def remember_foreign_files() -> None:
    """Call it before any host's files change, because a node may get its files from a share or from slurmctld."""
    for daemon in ("slurmctld", "slurmd"):
        if not (_FOLDER / f"{daemon}.json").exists() and is_active(daemon) and (files := last_loaded_by(daemon)):
            remember(daemon, files)
