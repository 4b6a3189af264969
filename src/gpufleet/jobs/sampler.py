"""Sample the jobs on this node, from their cgroups and from the GPU listing of the last health check."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from gpufleet.common.convert import to_json
from gpufleet.health.devices import Gpu
from gpufleet.jobs.cgroups import CGROUPS, PROCFS, JobCgroups, pids_in, read
from gpufleet.jobs.progress.messages import GpuReading
from gpufleet.jobs.usage import GpuUsage, Usage

_PLACEHOLDER = b"sleep\x00100000000\x00"  # before Slurm 25.05, this process keeps the extern step open
_MEMORY_HELD = re.compile(rb"^(?:anon|shmem|total_rss|total_shmem) ([0-9]+)$", re.MULTILINE)
_ENVIRONMENT = re.compile(rb"\0(CONDA_PREFIX|VIRTUAL_ENV)=([^\0]+)")
_PYTHONS = (b"python", b"pt_main_thread")  # PyTorch renames its process
_MAX_NAMES_READ = 16
_MAX_ENVIRONMENTS_READ = 2


class Sampler:
    def __init__(self, cgroups: Path = CGROUPS, procfs: Path = PROCFS) -> None:
        self._cgroups, self._procfs = cgroups, procfs
        self.jobs = JobCgroups(cgroups, procfs)
        self._boot = read(f"{procfs}/sys/kernel/random/boot_id").decode().strip()

    def sample(self, gpus: Sequence[Gpu]) -> dict[str, Any] | None:
        """The report for gpufleet-controller, or None if nothing runs on the node."""
        self.jobs.find_scopes()
        folders = {job: Path(folder) for job, folder in self.jobs.folders().items()}
        pids = {job: pids_in(str(folder)) for job, folder in folders.items()}
        listed = () if any(gpu.uses_mig for gpu in gpus) else gpus
        jobs = {
            str(job): {
                **to_json(self._usage(folders[job], pids[job], listed)),
                "cgroup": cgroup,
                "readings": [to_json(GpuReading.of(gpu, pids[job])) for gpu in listed if pids[job] & set(gpu.pids)],
            }
            for job in pids
            if (cgroup := self._identity(folders[job]))
        }
        in_jobs = {pid for each in pids.values() for pid in each}
        has_strays = any(self._is_used_outside_jobs(gpu, in_jobs) for gpu in gpus)
        return {"jobs": jobs, "has_strays": has_strays} if jobs or has_strays else None

    def _identity(self, folder: Path) -> str:
        """Within one boot, every cgroup has its own inode. Empty if the job has just ended."""
        with suppress(OSError):
            return f"{self._boot}/{folder.stat().st_ino}"
        return ""

    def _usage(self, folder: Path, pids: set[int], gpus: Sequence[Gpu]) -> Usage:
        used, on_gpus = {}, set()
        for gpu in gpus:
            if own := pids.intersection(gpu.pids):
                on_gpus |= own
                used[str(gpu.index)] = GpuUsage(1, gpu.is_busy, len(own) > 1, len(own), gpu.memory_used_mib or 0)
        return Usage(
            samples=1,
            working=any(read(f"{self._procfs}/{pid}/cmdline") != _PLACEHOLDER for pid in pids),
            gpus_seen=bool(gpus),
            mixed_environments=any(map(self._mixes_environments, self._trainers(pids, on_gpus))),
            most_gpu_processes=len(on_gpus),
            most_memory_mb=self._memory_mb(folder),
            gpus=used,
        )

    def _trainers(self, pids: Collection[int], on_gpus: Collection[int]) -> Iterable[int]:
        """The script's shell is left out: /proc shows its first environment, even after `deactivate`."""
        newest = sorted(pids, reverse=True)[:_MAX_NAMES_READ]
        pythons = (pid for pid in newest if read(f"{self._procfs}/{pid}/comm").startswith(_PYTHONS))
        return islice(on_gpus or pythons, _MAX_ENVIRONMENTS_READ)

    def _mixes_environments(self, pid: int) -> bool:
        """Some tools point VIRTUAL_ENV at the conda environment itself."""
        roots = dict(_ENVIRONMENT.findall(b"\0" + read(f"{self._procfs}/{pid}/environ")))
        return len({root.rstrip(b"/") for root in roots.values()}) == 2

    def _memory_mb(self, folder: Path) -> int:
        """The page cache is left out, because any job that reads files fills it."""
        hierarchy, *rest = folder.parts[len(self._cgroups.parts) :]
        statistics = f"{self._cgroups}/{hierarchy.replace('freezer', 'memory')}/{'/'.join(rest)}/memory.stat"
        sizes = _MEMORY_HELD.findall(read(statistics))
        return sum(map(int, sizes[-2:])) >> 20  # v1 lists the cgroup's own figures, and then its totals

    def _is_used_outside_jobs(self, gpu: Gpu, in_jobs: set[int]) -> bool:
        """Such a stray process was started by ssh or Docker, for example. A job may have done that."""
        alive = (pid for pid in gpu.pids if (self._procfs / str(pid)).exists())
        return gpu.is_busy and in_jobs.isdisjoint(gpu.pids) and any(alive)
