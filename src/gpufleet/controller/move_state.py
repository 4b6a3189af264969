"""Record the inventory's folders on the controller, and move the cluster's state if they have changed.

The files are copied first, then folders.json is written, and only then are the old files deleted.
So folders.json always names a complete copy.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.common import mounts, state_root
from gpufleet.common.changes import Changes
from gpufleet.common.state_root import CONTROLLER_FILES, JOB_HISTORY_FILES, MARKER, FileSet, Folders, delete
from gpufleet.common.systemd import is_active
from gpufleet.common.tools import output_of
from gpufleet.controller.standby.setup import refuse_promotion
from gpufleet.errors import UserError

_SERVICE = "gpufleet-controller"
_SUBFOLDERS = ("benchmark", "maintenance", "power", "retired")
_METRICS_FILES = r"(backup|benchmark|controller|slurm)\.prom"
# The service's sandbox hides these or makes them read-only, or a reboot empties them.
_UNUSABLE = ("/boot", "/dev", "/efi", "/etc", "/run", "/tmp", "/usr", "/var/tmp")
_FSTAB = Path("/etc/fstab")
_COPY_TIMEOUT_S = 600


@dataclass(frozen=True)
class _Move:
    files: FileSet
    target: Path

    @property
    def at_target(self) -> list[Path]:
        return FileSet(self.target, self.files.pattern).paths()

    def copy(self, changes: Changes) -> None:
        """Keeps owners and modes: the power notes belong to SlurmUser, and other folders are private."""
        if not self.target.exists() and changes.record(f"create {self.target}"):
            source = self.files.folder.stat()
            self.target.mkdir(stat.S_IMODE(source.st_mode), parents=True)
            os.chown(self.target, source.st_uid, source.st_gid)
        paths = list(map(str, self.files.paths()))
        if paths and changes.record(f"copy {' '.join(paths)} to {self.target}"):
            output_of("cp", "--archive", "--update", *paths, str(self.target), timeout_s=_COPY_TIMEOUT_S)
            output_of("sync", "--file-system", str(self.target), timeout_s=_COPY_TIMEOUT_S)

    def finish(self, changes: Changes) -> None:
        self.copy(changes)  # again: Slurm's suspend program or a rolling maintenance may have written a file since
        if (paths := self.files.paths()) and changes.record(f"delete the copied files in {self.files.folder}"):
            delete(paths)


def set_folders(request: Mapping[str, Any]) -> dict[str, Any]:
    """The request has the paths `root`, `service` and `metrics`. Every refusal comes before the first change."""
    changes, old, new = Changes(request), Folders.load(), _requested(request)
    old.require_mounted()
    refuse_promotion()
    try:
        moves = list(_moves(old, new))
        _check(old, new, moves)
        with ExitStack() as stack:
            if moves and (old.root / "benchmark/lock").exists():
                stack.enter_context(CampaignStore(old.root / "benchmark").locked())
            if new != old and is_active(_SERVICE):
                stack.callback(changes.run, "systemctl", "start", _SERVICE)
                changes.run("systemctl", "stop", _SERVICE)
            _copy_and_switch(changes, new, moves)
            for move in moves:
                move.finish(changes)
            if not _is_same(old.root, new.root):
                changes.remove(old.root / MARKER)
    except OSError as error:
        raise UserError(
            f"{error.filename or new.root}: {error.strerror}. Check its file system, and run the playbook again."
        ) from error
    return changes.result()


def _requested(request: Mapping[str, Any]) -> Folders:
    variables = {
        "root": "gpufleet_state_root",
        "service": "health_service_state_dir",
        "metrics": "health_service_metrics_dir",
    }
    for key, variable in variables.items():
        if not str(request[key] or "/").startswith("/"):
            raise UserError(f"{variable} is {request[key]!r}. Make it an absolute path.")
    folders = Folders.of(*(request[key] for key in variables))
    if request.get("has_standby") and folders.controller != folders.root / "controller":
        raise UserError(
            f"health_service_state_dir is {folders.service}, but a standby needs the holds in gpufleet_state_root, "
            "and the job history on each controller's own disk. Remove that variable."
        )
    return folders


def _moves(old: Folders, new: Folders) -> Iterator[_Move]:
    for move in (
        *(_Move(FileSet(old.root / name), new.root / name) for name in _SUBFOLDERS),
        _Move(FileSet(old.controller, CONTROLLER_FILES), new.controller),
        _Move(FileSet(old.service, JOB_HISTORY_FILES), new.service),
        _Move(FileSet(old.metrics, _METRICS_FILES), new.metrics),
    ):
        if move.files.folder.is_dir() and not _is_same(move.files.folder, move.target):
            yield move


def _check(old: Folders, new: Folders, moves: Iterable[_Move]) -> None:
    if new.service != old.service:
        _require_fstab_mounts(old.service)
        _require_fstab_mounts(new.service)
    if new.root != old.root:
        for moved in (old.root / name for name in _SUBFOLDERS):
            if inside := [path for path in vars(new).values() if path.resolve().is_relative_to(moved.resolve())]:
                raise UserError(f"{inside[0]} is inside {moved}, which is to be moved. Choose another folder.")
        if new.root != state_root.DEFAULT_ROOT:
            _check_root(new.root, old.root)
    for move in moves:
        if move.files.pattern != _METRICS_FILES and move.files.paths() and move.at_target:
            raise UserError(
                f"Both {move.files.folder}, which gpufleet uses now, and {move.target} have state. Nothing was moved. "
                f"To keep the first, move these away: {' '.join(map(str, move.at_target))}\n"
                f"To use the second, run `systemctl stop {_SERVICE}` and move these away: "
                f"{' '.join(map(str, move.files.paths()))}\nThen run the playbook again."
            )


def _check_root(root: Path, old_root: Path) -> None:
    real = root.resolve()
    if any(real.is_relative_to(folder) for folder in _UNUSABLE):
        raise UserError(f"gpufleet_state_root is {root}. Choose a folder that is not in {', '.join(_UNUSABLE)}.")
    is_dir = root.is_dir()  # first, because it makes an automounter mount the file system
    _require_fstab_mounts(root)
    if not is_dir:
        raise UserError(
            f"gpufleet_state_root is {root}, which is not a folder on the controller. "
            f"Check that its file system is mounted, and then run there: install -d -m 755 {root}"
        )
    for path in (real, *real.parents):
        found = path.stat()
        is_protected = not found.st_mode & 0o022 or (path != real and found.st_mode & stat.S_ISVTX)
        if found.st_uid not in (0, os.geteuid()) or not is_protected or not found.st_mode & stat.S_IXOTH:
            raise UserError(
                f"gpufleet_state_root is {root}. Only root may write to {path}, and SlurmUser must be able to enter "
                f"it. Choose another folder, or run on the controller: chown root {path} && chmod go-w,o+x {path}"
            )
    used = [name for name in _SUBFOLDERS if FileSet(root / name).paths() and not _is_same(old_root / name, root / name)]
    if used and not (root / MARKER).exists():
        raise UserError(f"{root / used[0]} has files that are not gpufleet's. Set gpufleet_state_root to a new folder.")


def _require_fstab_mounts(folder: Path) -> None:
    """A new controller has no record of the state, and would take an empty mount point for a new cluster."""
    fstab = _FSTAB.read_text(errors="replace") if _FSTAB.exists() else ""
    for point in re.findall(r"^[ \t]*[^#\s]\S*[ \t]+(/\S+)", fstab, re.MULTILINE):
        if folder.resolve().is_relative_to(real := os.path.realpath(point)) and real not in mounts.table():
            raise UserError(f"{folder} is in {point}, which is not mounted. Run on the controller: mount {point}")


def _copy_and_switch(changes: Changes, new: Folders, moves: list[_Move]) -> None:
    present = {path for move in moves for path in move.at_target}
    try:
        if new.root != state_root.DEFAULT_ROOT:
            changes.write(new.root / MARKER, "gpufleet keeps a cluster's state here. Do not delete this file.\n")
        for move in moves:
            move.copy(changes)
        changes.missing_folder(new.metrics)
        if new.service != new.controller:  # otherwise gpufleet-controller creates it
            changes.missing_folder(new.service, 0o700)
        changes.write(state_root.FOLDERS_FILE, new.as_text())
    except (OSError, UserError) as error:
        with suppress(OSError):  # a partial copy would make the next run refuse
            delete({path for move in moves for path in move.at_target} - present)
        raise UserError(
            f"The cluster's state cannot be copied, so it stays where it is: {error}\n"
            "Check that the new file system has free space and does not squash root, and run the playbook again."
        ) from error


def _is_same(one: Path, other: Path) -> bool:
    """Also through a symbolic link or a bind mount."""
    return one == other or (one.exists() and other.exists() and one.samefile(other))
