"""Define the interface that apt.py and dnf.py share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

TIMEOUT_S = 1800

Versions = dict[str, str]  # by package


@dataclass(frozen=True)
class Policy:
    may_remove: bool = False  # the packages that conflict with the new ones
    recommended: bool = True  # also recommended packages, if the host's own settings allow them
    may_upgrade: bool = False  # also a package that is held


class Manager(Protocol):
    def installed(self, names: Sequence[str]) -> Versions: ...

    def local_name(self, name: str) -> str:
        """What this host calls the package that has that name on Debian."""

    def with_version(self, name: str, version: str) -> str:
        """The argument that installs that version."""

    def content_of(self, file: str) -> tuple[str, str]:
        """The name and the version of the package in a file."""

    def simulate(self, wanted: Sequence[str], policy: Policy) -> Versions:
        """The packages that an install would add. Raises a UserError with advice if it would fail."""

    def install(self, wanted: Sequence[str], policy: Policy) -> None: ...

    def held(self) -> set[str]: ...

    def hold(self, names: Sequence[str]) -> None: ...
