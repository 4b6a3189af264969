"""Find the jobs on this node, and their processes, in Slurm's cgroups."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
PROCFS = Path("/proc")

_SLUID = re.compile(r"s[0-9A-Z]{13}")
_STEP_TITLE = re.compile(rb"slurmstepd: \[([0-9]+)\.")


class JobCgroups:
    def __init__(self, cgroups: Path = CGROUPS, procfs: Path = PROCFS) -> None:
        self._cgroups, self._procfs = cgroups, procfs
        self.find_scopes()

    def find_scopes(self) -> None:
        """Under cgroup v2, slurmd makes its scope when it starts, in any CgroupSlice. This search is the slow part."""
        self._scopes = list(map(str, self._cgroups.glob("*/*slurmstepd.scope")))

    def folders(self) -> dict[int, str]:
        """Each job's folder, by its number."""
        version_1 = (top for top in _folders_in(f"{self._cgroups}/freezer") if top.name.startswith("slurm"))
        parents = self._scopes + [user.path for top in version_1 for user in _folders_in(top.path)]
        found = {self._job_of(folder): folder.path for parent in parents for folder in _folders_in(parent)}
        return {int(job): folder for job, folder in found.items() if job.isdecimal()}

    def _job_of(self, folder: os.DirEntry[str]) -> str:
        """Slurm 26.05 names the cgroup by a SLUID, so the job id comes from a slurmstepd's process title.

        SLURM_JOB_ID is not safe to use: a user can set it to another job's id.
        """
        if not _SLUID.fullmatch(folder.name):
            return folder.name.partition("job_")[2]
        for pid in slurms_pids_in(folder.path):
            if title := _STEP_TITLE.match(read(f"{self._procfs}/{pid}/cmdline")):
                return title[1].decode()
        return ""


def pids_in(job: str) -> set[int]:
    """The user's processes."""
    return {pid for cgroup in _cgroups_below(job) for pid in _pids(cgroup)}


def slurms_pids_in(job: str) -> set[int]:
    """Slurm's own processes are at the top in cgroup v1, and in a folder named slurm in v2."""
    return {pid for cgroup in (job, *(f"{step.path}/slurm" for step in _folders_in(job))) for pid in _pids(cgroup)}


def read(path: str) -> bytes:
    """A process or a job may end at any moment."""
    try:
        with FileIO(path) as file:
            return file.readall()
    except OSError:
        return b""


def _pids(cgroup: str) -> Iterator[int]:
    return map(int, read(f"{cgroup}/cgroup.procs").split())


def _cgroups_below(parent: str) -> Iterator[str]:
    for folder in _folders_in(parent):
        if folder.name != "slurm":
            yield folder.path
            yield from _cgroups_below(folder.path)


def _folders_in(parent: str) -> list[os.DirEntry[str]]:
    """It uses plain strings: os.walk and pathlib need twice the CPU for a full node's hundred cgroups."""
    with suppress(OSError), os.scandir(parent) as entries:
        return [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []
