"""Provide the library that `srun --mpi=pmix` needs. slurmd loads it when it starts, and never tries again."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.files import text_of
from gpufleet.errors import UserError
from gpufleet.system.distribution import numbers_of

_DEBIANS_PLUGINS = "slurm-wlm-basic-plugins"
_LIBRARIES = Path("/usr/lib")


def packages_for(versions: Mapping[str, str]) -> list[str]:
    """Debian's package has the plugin, but did not depend on the library until 2024. RPMs do."""
    if _DEBIANS_PLUGINS not in versions:
        return []
    # Before 23.11, Slurm opens libpmix.so, a name that only the development package has.
    return ["libpmix-dev" if numbers_of(versions[_DEBIANS_PLUGINS]) < (23, 11) else "libpmix2"]


def slurmd_lacks_it() -> bool:
    """False where no slurmd runs."""
    pid = systemd.property_of("slurmd", "MainPID")
    libraries = text_of(Path(f"/proc/{pid or 0}/maps"))
    return bool(libraries) and "/libpmix.so" not in libraries


def slurmd_needs_restart() -> bool:
    """Whether slurmd started before the library was installed. One that cannot load it is restarted only once."""
    started_at = systemd.started_at("slurmd")
    links = _LIBRARIES.glob("*/pmix2/lib/libpmix.so*")
    return any(link.lstat().st_ctime > started_at for link in links) and slurmd_lacks_it()


def require(request: Mapping[str, Any]) -> dict[str, Any]:
    if slurmd_lacks_it():
        raise UserError(
            "slurmd has not loaded PMIx, so nccl-tests could not start with --mpi=pmix. Run playbooks/slurm.yml with "
            "slurm_pmix true, or install PMIx for your own build of Slurm and restart slurmd. Or name a plugin of "
            "`srun --mpi=list` in benchmark_srun_args, or set benchmark_launcher to mpirun."
        )
    return {}
