"""What passes between the admin's machine and a host.

These are named tuples because importing dataclasses would cost a host more than a run with nothing to change.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from gpufleet.errors import UserError


class BrokenError(UserError):
    """No program can run with this version."""


class RejectedError(UserError):
    """Programs run with this version, but it is unsafe, misnamed, no use for a build, or needs another module."""


class LoadError(UserError):
    """The module tool refuses the new text. The published file may still load."""


class Library(NamedTuple):
    """An entry of the catalogue, under the keys of its file."""

    name: str
    title: str
    description: str
    set: Mapping[str, str] = {}
    prepend: Mapping[str, str] = {}
    requires: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    caution: str = ""
    library: str = ""
    parts: Sequence[str] = ()
    parts_since: Mapping[str, Sequence[str]] = {}
    own_libraries: str = "*"
    optional: Sequence[str] = ()
    self_tests: Sequence[str] = ()
    cuda_function: str = ""
    pkg_config: str = ""
    main_header: str = ""
    lib_folders: Sequence[str] = ("lib", "lib64")
    include_folder: str = "include"
    headers: Sequence[str] = ()
    version_macros: Sequence[str] = ()
    version_function: str = ""
    version_by_pointer: bool = False
    version_weights: Sequence[Sequence[int]] = ()


class Retirement(NamedTuple):
    state: str = ""  # retiring, hidden or removed
    date: str = ""
    successor: str = ""


class Archive(NamedTuple):
    library: str
    version: str
    source: str
    sha256: str
    arch: str = ""
    path: str = ""  # where the host looks for it
    problem: str = ""  # why it could not be sent there


def is_lmod(tool: str) -> bool:
    return Path(tool).name == "lmod"


def key_of(library: str, version: str) -> str:
    """In the inventory's settings, a version may be spelt as its folder is or as its module is."""
    return f"{library}/{version}".replace("+", "-").rstrip("/")


class Request(NamedTuple):
    host: str
    libraries: Sequence[Library]
    template: str
    library_dir: str
    modulefiles_dir: str
    versions: Mapping[str, Sequence[str]]
    defaults: Mapping[str, str]
    archives: Sequence[Archive]
    additions: Mapping[str, Mapping[str, Any]]  # the inventory's, by NAME or NAME/VERSION, under the catalogue's keys
    readers: Mapping[str, str]  # a group, by NAME or NAME/VERSION
    maintainers: Sequence[str]
    retirements: Mapping[str, Retirement]
    tool: str
    cache_command: str
    replace_hand_written: bool
    prune: bool
    reverify: bool
    check_mode: bool

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Request:
        request = cls(*fields)
        return request._replace(
            libraries=[Library(*library) for library in request.libraries],
            archives=[Archive(*archive) for archive in request.archives],
            retirements={module: Retirement(*each) for module, each in request.retirements.items()},
        )

    def with_additions(self, library: Library, version: str) -> Library:
        """With what the inventory adds. A version's own requirements replace the library's."""
        for key in (library.name, key_of(library.name, version)):
            added = self.additions.get(key, {})
            prepend = dict(library.prepend)
            for variable, path in added.get("prepend", {}).items():
                prepend[variable] = f"{prepend[variable]}:{path}" if variable in prepend else path
            library = library._replace(
                set={**library.set, **added.get("set", {})},
                prepend=prepend,
                requires=added.get("requires", library.requires),
                conflicts=[*library.conflicts, *added.get("conflicts", ())],
            )
        return library

    def root_of(self, archive: Archive) -> Path:
        return Path(self.library_dir, archive.library, archive.version)

    def readers_of(self, library: str, version: str) -> str:
        return self.readers.get(key_of(library, version), self.readers.get(library, ""))

    def retirement_of(self, library: str, version: str) -> Retirement:
        return self.retirements.get(key_of(library, version), Retirement())


class State(str, Enum):
    CURRENT = "current"
    WRITTEN = "written"
    FAILED = "failed"
    INSTALLED = "installed"
    IGNORED = "ignored"  # a folder that is no version
    UNLISTED = "unlisted"  # our modulefile, of a version that the site's list leaves out
    HAND_WRITTEN = "foreign"  # somebody else's modulefile
    GONE = "gone"  # our modulefile, without its library
    RETIRED = "retired"  # the inventory has it removed. `before` holds its modulefile until that is done
    REMOVED = "removed"


ARCHIVE_RECORD = ".gpufleet-archive.json"  # in a folder that we unpacked
USAGE_DAYS = 30
LIVE = (State.CURRENT, State.WRITTEN)
CHANGES = (State.WRITTEN, State.INSTALLED, State.REMOVED)
DEFAULT = "default"  # stands in an outcome for the version, where the outcome is about the choice of default


class ModuleOutcome(NamedTuple):
    library: str
    version: str
    state: State
    detail: str = ""  # a sentence for the admin
    before: str = ""
    after: str = ""
    wanted: str = ""  # what this host wants in the file: a modulefile's checksum, or the pinned default
    cuda: int = 0  # the major release that it was built for, if that is known
    remark: str = ""  # for the summary's table
    is_broken: bool = False  # so it must not be the default
    is_first: bool = False  # a default that this host has just chosen by itself
    loaded_by: Mapping[str, str] | None = None  # the last day, by user; only of a version that is on its way out
    used_by: Sequence[str] = ()  # likewise: the jobs that run with it

    @property
    def module(self) -> str:
        return f"{self.library}/{self.version}".rstrip("/")


class HostReport(NamedTuple):
    """One host's answer."""

    libraries: Sequence[str] = ()
    outcomes: Sequence[ModuleOutcome] = ()
    modulefiles_dir: str = ""
    folder_hosts: Sequence[str] = ()  # the hosts that have used this folder of modulefiles
    tool: str = ""
    prune: bool = False
    cache_command: str = ""
    named: Sequence[str] = ()  # the versions that the inventory has settings for
    shared: Sequence[str] = ()  # of the libraries with something to settle, those whose modulefiles other hosts may see
    unmounted: Sequence[str] = ()  # the libraries of which no trace is left, as if their disk were missing
    wanted_archives: Sequence[str] = ()  # by checksum. The host has done nothing yet, and waits for these
    error: str = ""  # why there is no answer

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> HostReport:
        report = cls(*fields)
        outcomes = [ModuleOutcome(*outcome) for outcome in report.outcomes]
        return report._replace(outcomes=[outcome._replace(state=State(outcome.state)) for outcome in outcomes])

    def having(self, *states: State) -> list[ModuleOutcome]:
        return [outcome for outcome in self.outcomes if outcome.state in states]

    def of(self, library: str) -> dict[str, ModuleOutcome]:
        """The last word on each version, and on the default. A failure to move that is no word on it."""
        ours = (outcome for outcome in self.outcomes if outcome.library == library)
        return {each.version: each for each in ours if (each.version, each.state) != (DEFAULT, State.FAILED)}

    @property
    def changed(self) -> bool:
        return bool(self.having(*CHANGES))
