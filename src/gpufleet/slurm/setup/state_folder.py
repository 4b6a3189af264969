"""Make sure that slurmctld can write to its StateSaveLocation, and move the state when that setting changes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from gpufleet.common.changes import Changes
from gpufleet.common.systemd import is_active

_KEY = "statesavelocation"


def folder_of(settings: Mapping[str, str]) -> Path:
    return Path(settings.get(_KEY, "/var/spool"))


def is_state(entry: Path) -> bool:
    """Whether an entry of the folder is slurmctld's. The folder may be /var/spool, with other programs' folders."""
    return not entry.is_dir() or entry.name == "crontab" or entry.name.startswith("hash.")


def has_state(settings: Mapping[str, str]) -> bool:
    return any((folder_of(settings) / name).exists() for name in ("clustername", "job_state", "node_state"))


def prepare_state_folder(old: Mapping[str, str], new: Mapping[str, str], changes: Changes) -> None:
    """A new folder gets the old one's state, or every drain and reservation would be forgotten.

    While slurmctld runs, its state also replaces what the new folder has from an earlier move.
    """
    if _KEY not in new:  # Slurm's default is a folder that others use too
        return
    source, target = folder_of(old), folder_of(new)
    is_empty = not (target.is_dir() and any(target.iterdir()))
    # An upgrade of the RPM gives the folder back to root.
    if is_empty or has_state(new):
        changes.writable_folder(target, new.get("slurmuser", "root"))
    is_move = source.resolve() != target.resolve() and has_state(old)
    if is_move and (is_empty or is_active("slurmctld")):
        changes.run("systemctl", "stop", "slurmctld")
        state = sorted(str(entry) for entry in source.iterdir() if is_state(entry))
        changes.run("cp", "--archive", "--backup=numbered", *state, str(target))
