"""Install and hold Slurm's packages."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from gpufleet.common.changes import Changes
from gpufleet.common.systemd import is_active
from gpufleet.common.tools import has_tool, run_tool
from gpufleet.slurm import installation
from gpufleet.slurm.conf.model import FILE_NAMES
from gpufleet.system.packages import Packages
from gpufleet.system.policy import Policy

POLICY = Policy(recommended=False)
# EPEL's slurm depends on it. RPMs from Slurm's own slurm.spec have no such package.
_HELD_IF_THERE = ("slurm-libs",)


def install(held: Sequence[str], helpers: Sequence[str], changes: Changes) -> None:
    packages = Packages(changes)
    to_hold = [*held, *_HELD_IF_THERE] if held else []
    packages.hold(to_hold)  # first, or a new package could upgrade the installed ones
    packages.install([*held, *helpers], POLICY)
    packages.hold(to_hold)


def samples() -> set[str]:
    """The sample files that EPEL installs under the real names. None counts once slurm.conf is edited or in use."""
    conf = installation.path_of("slurm.conf")
    listing = run_tool("rpm", "--query", "--dump", "--file", str(conf)).stdout if has_tool("rpm") else ""
    paths = {name: path for name in FILE_NAMES if listing and (path := installation.path_of(name)).exists()}
    untouched = {name for name, path in paths.items() if hashlib.sha256(path.read_bytes()).hexdigest() in listing}
    return untouched if "slurm.conf" in untouched and not any(map(is_active, ("slurmctld", "slurmd"))) else set()
