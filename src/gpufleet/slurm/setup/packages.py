"""Install and hold Slurm's packages."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from gpufleet.common.tools import answer_of, has_tool
from gpufleet.slurm import installation
from gpufleet.slurm.conf.model import FILE_NAMES
from gpufleet.slurm.setup.host import Changes, is_active
from gpufleet.system.manager import Policy
from gpufleet.system.packages import Packages

_POLICY = Policy(recommended=False)
# EPEL's slurm brings it along. RPMs from Slurm's own slurm.spec have no such package.
_HELD_IF_THERE = ("slurm-libs",)


def installed(family: str, names: Sequence[str]) -> set[str]:
    return set(Packages(family).installed(names))


def versions_after_install(family: str, names: Sequence[str]) -> dict[str, str]:
    """Raises a UserError if the host cannot get them."""
    return Packages(family).versions_after_install(names, _POLICY)


def install(family: str, held: Sequence[str], helpers: Sequence[str], changes: Changes) -> None:
    packages = Packages(family, changes.check_mode)
    to_hold = [*held, *_HELD_IF_THERE] if held else []
    packages.hold(to_hold)  # first, or a part that is added could upgrade those that run
    packages.install([*held, *helpers], _POLICY)
    packages.hold(to_hold)
    for change in packages.changes:
        changes.record(change)


def samples() -> set[str]:
    """EPEL's package has samples under the real names. They are the site's own once slurm.conf is edited or in use."""
    conf = installation.path_of("slurm.conf")
    listing = answer_of(["rpm", "--query", "--dump", "--file", str(conf)]).stdout if has_tool("rpm") else ""
    paths = {name: path for name in FILE_NAMES if listing and (path := installation.path_of(name)).exists()}
    untouched = {name for name, path in paths.items() if hashlib.sha256(path.read_bytes()).hexdigest() in listing}
    return untouched if "slurm.conf" in untouched and not any(map(is_active, ("slurmctld", "slurmd"))) else set()
