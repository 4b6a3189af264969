"""What passes between the admin's machine and a host.

These are named tuples because importing dataclasses would cost a host more than a run with nothing to change.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple


class Library(NamedTuple):
    """An entry of the catalogue, under the keys of its file."""

    name: str
    title: str
    description: str
    set: Mapping[str, str] = {}
    prepend: Mapping[str, str] = {}
    library: str = ""
    parts: Sequence[str] = ()
    lib_folders: Sequence[str] = ("lib", "lib64")
    include_folder: str = "include"
    headers: Sequence[str] = ()
    version_macros: Sequence[str] = ()
    version_function: str = ""
    version_by_pointer: bool = False
    version_weights: Sequence[Sequence[int]] = ()


class Archive(NamedTuple):
    library: str
    version: str
    source: str
    sha256: str
    path: str = ""  # where the host looks for it
    problem: str = ""  # why it could not be sent there


class Request(NamedTuple):
    host: str
    libraries: Sequence[Library]
    template: str
    library_dir: str
    modulefiles_dir: str
    versions: Mapping[str, Sequence[str]]
    defaults: Mapping[str, str]
    archives: Sequence[Archive]
    tool: str
    prune: bool
    reverify: bool
    check_mode: bool

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Request:
        request = cls(*fields)
        return request._replace(
            libraries=[Library(*library) for library in request.libraries],
            archives=[Archive(*archive) for archive in request.archives],
        )


class State(str, Enum):
    CURRENT = "current"
    WRITTEN = "written"
    FAILED = "failed"
    INSTALLED = "installed"
    IGNORED = "ignored"  # a folder that is no version
    UNLISTED = "unlisted"  # our modulefile, of a version that the site's list leaves out
    FOREIGN = "foreign"  # somebody else's modulefile
    GONE = "gone"  # our modulefile, without its library
    REMOVED = "removed"


CHANGES = (State.WRITTEN, State.INSTALLED, State.REMOVED)
DEFAULT = "default"  # stands in an outcome for the version, where the outcome is about the choice of default


class Outcome(NamedTuple):
    library: str
    version: str
    state: State
    detail: str = ""  # a sentence for the admin
    before: str = ""
    after: str = ""
    wish: str = ""  # what this host wants in the file: a modulefile's checksum, or the default version

    @property
    def module(self) -> str:
        return f"{self.library}/{self.version}".rstrip("/")


class Report(NamedTuple):
    """One host's answer."""

    libraries: Sequence[str] = ()
    outcomes: Sequence[Outcome] = ()
    modulefiles_dir: str = ""
    sharers: Sequence[str] = ()  # the hosts that have used this folder of modulefiles
    has_tool: bool = False
    prune: bool = False
    wanted_archives: Sequence[str] = ()  # by checksum. The host has done nothing yet, and waits for these
    error: str = ""  # why there is no answer

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Report:
        report = cls(*fields)
        outcomes = [Outcome(*outcome) for outcome in report.outcomes]
        return report._replace(outcomes=[outcome._replace(state=State(outcome.state)) for outcome in outcomes])

    def having(self, *states: State) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.state in states]

    @property
    def changed(self) -> bool:
        return bool(self.having(*CHANGES))
