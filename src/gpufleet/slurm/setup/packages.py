"""Install and hold Slurm's packages, with apt or dnf."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gpufleet.slurm.setup.host import Changes, attempt, text_of

_VERSION_LOCKS = Path("/etc/dnf/plugins/versionlock.list")
_INSTALL_TIMEOUT_S = 1800


def installed(family: str, names: Sequence[str]) -> set[str]:
    if family == "Debian":
        return {name for name, state in _deb_states(names).items() if state[1:2] == "i"}
    return set(names).intersection(attempt("rpm", "--query", "--queryformat=%{NAME}\n", *names).stdout.splitlines())


def install(family: str, held: Sequence[str], helpers: Sequence[str], changes: Changes) -> None:
    present = installed(family, [*held, *helpers])
    missing = [name for name in (*held, *helpers) if name not in present]
    (_install_debs if family == "Debian" else _install_rpms)(missing, held, changes)


def _deb_states(names: Sequence[str]) -> dict[str, str]:
    """The first letter is what is wanted (h: hold), and the second is what is there (i: installed)."""
    listing = attempt("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Abbrev}\n", *names)
    return {name: state for name, state, *_ in map(str.split, listing.stdout.splitlines())}


def _install_debs(missing: Sequence[str], held: Sequence[str], changes: Changes) -> None:
    if missing:
        attempt("apt-get", "update", timeout_s=_INSTALL_TIMEOUT_S)  # one dead source must not stop the others
        options = ("--yes", "--no-install-recommends", "--no-remove", "--option=DPkg::Lock::Timeout=300")
        environment = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
        changes.run("apt-get", "install", *options, *missing, timeout_s=_INSTALL_TIMEOUT_S, **environment)
    states = _deb_states(held) if held else {}
    if loose := [name for name in held if not states.get(name, "").startswith("h")]:
        changes.run("apt-mark", "hold", *loose)


def _install_rpms(missing: Sequence[str], held: Sequence[str], changes: Changes) -> None:
    if missing:
        changes.run("dnf", "install", "--assumeyes", *missing, timeout_s=_INSTALL_TIMEOUT_S)
    # A lock reads NAME-EPOCH:VERSION-RELEASE.*
    locked = {line.rsplit("-", 2)[0] for line in text_of(_VERSION_LOCKS).splitlines()}
    if loose := [name for name in held if name not in locked]:
        changes.run("dnf", "versionlock", "add", *loose, timeout_s=_INSTALL_TIMEOUT_S)
