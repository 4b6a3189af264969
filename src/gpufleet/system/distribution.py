"""Find which distribution a host runs, and refuse one that gpufleet does not support."""

from __future__ import annotations

import re
from pathlib import Path

from gpufleet.errors import UserError

OS_RELEASE = Path("/etc/os-release")
SUPPORTED = "Use Debian 12 or 13, Ubuntu 24.04 or Rocky Linux 9."

# Before these, the system's Python is older than 3.9.
_OLDEST = {"debian": (11,), "ubuntu": (22, 4), "rhel": (9,)}


def numbers_of(version: str) -> tuple[int, ...]:
    """(22, 5, 8) for 1:22.05.8-4+deb12u3, and empty if it begins with no number."""
    found = re.match(r"(?:[0-9]+:)?([0-9]+(?:\.[0-9]+)*)", version)
    return tuple(map(int, found[1].split("."))) if found else ()


def family_of(os_release: str) -> str:
    """Debian or RedHat, as Ansible calls them. `os_release` is the text of /etc/os-release."""
    fields = {key: value.strip("\"'") for key, _, value in (line.partition("=") for line in os_release.splitlines())}
    name, own = fields.get("PRETTY_NAME", "This system"), fields.get("ID", "")
    kinds = {own, *fields.get("ID_LIKE", "").split()}
    if fields.get("PLATFORM_ID", "").startswith("platform:el"):  # Oracle Linux says only that it is like Fedora
        kinds.add("rhel")
    if not kinds & _OLDEST.keys():
        raise UserError(f"{name} is not supported. {SUPPORTED}")
    # Red Hat's rebuilds keep its version numbers. Systems based on Debian have their own.
    oldest = _OLDEST.get("rhel" if "rhel" in kinds else own, ())
    if () < numbers_of(fields.get("VERSION_ID", "")) < oldest:
        raise UserError(f"{name} is too old: gpufleet's services need a system whose own Python is 3.9. {SUPPORTED}")
    return "RedHat" if "rhel" in kinds else "Debian"


def family() -> str:
    return family_of(OS_RELEASE.read_text(encoding="utf-8") if OS_RELEASE.exists() else "")
