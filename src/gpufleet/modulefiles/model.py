"""Define the data that the admin's machine and a host exchange.

These are named tuples because importing dataclasses would cost a host more than a run with nothing to change.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path

from gpufleet.common.light_typing import Any, NamedTuple
from gpufleet.errors import UserError


class VersionError(UserError):
    """A version cannot be published. `fix` is shown last, because it may end with a command to copy."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.fix = fix


class BrokenError(VersionError):
    """No program can run with this version."""


class RejectedError(VersionError):
    """Programs run with this version, but it is unsafe, misnamed, unusable for builds, or needs another module."""


class LoadError(VersionError):
    """The module tool cannot load the new modulefile. The published one may still load."""


class Library(NamedTuple):
    """One file of the catalogue, such as modulefiles/nccl.yml. The fields are its keys."""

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
    variable: str = "modulefiles_install"  # where the inventory gives its checksum


def is_lmod(tool: str) -> bool:
    return Path(tool).name == "lmod"


def key_of(library: str, version: str) -> str:
    """In the inventory's settings, a version may have its folder's name (with +) or its module's name (with -)."""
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
    additions: Mapping[str, Mapping[str, Any]]  # from the inventory, by NAME or NAME/VERSION; the keys are Library's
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
        """Add the inventory's settings to the library. A version's own requirements replace the library's."""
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
    """The values are the words in the summary."""

    CURRENT = "up to date"
    WRITTEN = "written"
    FAILED = "FAILED"
    INSTALLED = "installed"
    IGNORED = "ignored"  # a folder or link that is not a version
    UNLISTED = "not listed, left alone"  # gpufleet's modulefile, of a version that modulefiles_versions leaves out
    HAND_WRITTEN = "hand-written, left alone"  # gpufleet did not write it, or it was edited
    GONE = "library missing"
    RETIRED = "retired"  # it has `state: removed`. `before` holds its modulefile until that is deleted
    REMOVED = "removed"


ARCHIVE_RECORD = ".gpufleet-archive.json"  # in a folder that we unpacked
USAGE_DAYS = 30
LIVE = (State.CURRENT, State.WRITTEN)
CHANGES = (State.WRITTEN, State.INSTALLED, State.REMOVED)
DEFAULT = "default"  # the `version` of the outcome that is about the library's default


class ModuleOutcome(NamedTuple):
    """What happened to one module on one host."""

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
    loaded_by: Mapping[str, str] | None = None  # each user's last day; only for a version that is retiring or gone
    used_by: Sequence[str] = ()  # the jobs that use it; also only for such a version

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
    shared: Sequence[str] = ()  # libraries that may need a removal or a new default, and whose folder is shared
    unmounted: Sequence[str] = ()  # the libraries that are gone completely, as if their disk were missing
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
        """Return the last outcome of each version and of the default. A failure to move the default is left out."""
        ours = (outcome for outcome in self.outcomes if outcome.library == library)
        return {each.version: each for each in ours if (each.version, each.state) != (DEFAULT, State.FAILED)}

    @property
    def changed(self) -> bool:
        return bool(self.having(*CHANGES))
