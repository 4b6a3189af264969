"""Install and hold Slurm's packages."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from gpufleet.slurm.setup import pmix
from gpufleet.slurm.setup.host import Changes
from gpufleet.system.manager import Policy
from gpufleet.system.packages import Packages
from gpufleet.system.tools import answer_of, has_tool

_POLICY = Policy(recommended=False)
# EPEL's slurm brings it along. RPMs from Slurm's own slurm.spec have no such package.
_HELD_IF_THERE = ("slurm-libs",)


def installed(family: str, names: Sequence[str]) -> set[str]:
    return set(Packages(family).installed(names))


def versions_after_install(family: str, names: Sequence[str]) -> dict[str, str]:
    """Raises a UserError if the host cannot get them."""
    packages = Packages(family)
    versions = packages.versions_after_install(names, _POLICY)
    packages.versions_after_install(pmix.packages_for(versions), _POLICY)
    return versions


def install(family: str, held: Sequence[str], helpers: Sequence[str], changes: Changes) -> None:
    packages = Packages(family, changes.check_mode)
    to_hold = [*held, *_HELD_IF_THERE] if held else []
    packages.hold(to_hold)  # first, or a part that is added could upgrade those that run
    library = pmix.packages_for(packages.versions_after_install(held, _POLICY))
    packages.install([*held, *helpers, *library], _POLICY)
    packages.hold(to_hold)
    for change in packages.changes:
        changes.record(change)


def is_sample(path: str) -> bool:
    """Whether an RPM has put the file there and nobody has edited it. EPEL's has samples under the real names."""
    listing = answer_of(["rpm", "--query", "--dump", "--file", path]).stdout if has_tool("rpm") else ""
    digests = [line.split()[3] for line in listing.splitlines() if line.startswith(f"{path} ")]
    return bool(digests) and Path(path).exists() and hashlib.sha256(Path(path).read_bytes()).hexdigest() in digests
