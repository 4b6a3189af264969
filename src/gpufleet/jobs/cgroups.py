"""Find the jobs on this node, and their processes, in Slurm's cgroups."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpufleet.common.files import bytes_of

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
        found = {self._job_of(folder): folder.path for folder in self._candidates()}
        return {int(job): folder for job, folder in found.items() if job.isdecimal()}

    def has_job_without_number(self) -> bool:
        """Its number shows only when its first step starts."""
        return any(_SLUID.fullmatch(folder.name) and not self._job_of(folder) for folder in self._candidates())

    def parents(self) -> Iterator[str]:
        """Where a job, or a folder on the way to one, can appear. Each is listed only after it has been yielded."""
        yield str(self._cgroups)
        yield from (top.path for top in _folders_in(str(self._cgroups)))
        self.find_scopes()
        yield from self._scopes
        for top in self._tops_of_version_1():
            yield top
            yield from (user.path for user in _folders_in(top))

    def _candidates(self) -> Iterator[os.DirEntry[str]]:
        parents = self._scopes + [user.path for top in self._tops_of_version_1() for user in _folders_in(top)]
        return (folder for parent in parents for folder in _folders_in(parent))

    def _tops_of_version_1(self) -> list[str]:
        return [top.path for top in _folders_in(f"{self._cgroups}/freezer") if top.name.startswith("slurm")]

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
        return bytes_of(path)
    except OSError:
        return b""


def _pids(cgroup: str) -> Iterator[int]:
    return map(int, read(f"{cgroup}/cgroup.procs").split())


def _cgroups_below(parent: str) -> Iterator[str]:
    for folder in _folders_in(parent):
        if folder.name != "slurm":
            yield folder.path
            if not _is_leaf(folder):
                yield from _cgroups_below(folder.path)


def _is_leaf(folder: os.DirEntry[str]) -> bool:
    """Each subfolder adds a link. Most cgroups have none, and counting links is cheaper than listing their files."""
    try:
        return folder.stat().st_nlink == 2
    except OSError:
        return True


def _folders_in(parent: str) -> list[os.DirEntry[str]]:
    """It uses plain strings: os.walk and pathlib need twice the CPU for a full node's hundred cgroups."""
    with suppress(OSError), os.scandir(parent) as entries:
        return [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []
