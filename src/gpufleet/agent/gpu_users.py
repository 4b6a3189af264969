"""Find out who uses the GPUs. Processes are named by number only, because other users read the message."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from gpufleet.common.files import names_in
from gpufleet.common.process import proc_files
from gpufleet.errors import UserError
from gpufleet.health.devices import Gpu
from gpufleet.slurm.setup.daemon_status import runs_jobs

_PROC = Path("/proc")
_DEVICE = re.compile(r"/dev/nvidia[0-9]+")
_TRIES = 10  # somebody's nvidia-smi has the GPUs open for a few seconds
_PAUSE_S = 1.0


def require_no_job() -> None:
    """A job may hold GPUs that it does not use yet."""
    if runs_jobs():
        raise UserError("a job is on the node")


def require_unused(gpus: Sequence[Gpu], services: Collection[str]) -> None:
    """Only the `services` may have a GPU open."""
    for gpu in gpus:
        if gpu.processes:
            raise UserError(f"{gpu} is in use by process {', '.join(map(str, gpu.pids)) or 'unknown'}")
    for _ in range(_TRIES):
        if not (pids := _holders(services)):
            return
        time.sleep(_PAUSE_S)
    raise UserError(f"process {', '.join(pids[:5])} has a GPU open")


def _holders(services: Collection[str]) -> list[str]:
    """nvidia-smi lists only the processes that compute, but one that only watches blocks a reset too."""
    groups = [f"/system.slice/{service}".encode() for service in services]
    return [
        folder.name
        for folder, cgroups in proc_files("cgroup", _PROC)
        if not any(group in cgroups for group in groups) and _has_a_gpu_open(folder)
    ]


def _has_a_gpu_open(process: Path) -> bool:
    for name in names_in(process / "fd"):
        with suppress(OSError):  # it has just been closed
            if _DEVICE.fullmatch(str((process / "fd" / name).readlink())):
                return True
    return False
