"""Find a library's versions on this host, and the libraries, headers and version number of each."""

from __future__ import annotations

import os
from pathlib import Path

from gpufleet.common import files
from gpufleet.common.light_typing import NamedTuple
from gpufleet.errors import UserError
from gpufleet.modulefiles import versions
from gpufleet.modulefiles.model import BrokenError, Library, ModuleOutcome, RejectedError, Request, State


class AliasError(UserError):
    """A link such as 9 -> 9.2.0, which is ignored and is not a fault."""


class Installation(NamedTuple):
    name: str  # the module's version
    root: Path
    lib: Path
    include: Path
    numbers: tuple[int, ...]  # the version in the header; empty if the catalogue names no header
    shared_object: str  # the name that programs ask the loader for

    @property
    def version(self) -> str:
        return ".".join(map(str, self.numbers)) or self.name

    @property
    def main_file(self) -> Path:
        return self.lib / self.shared_object


def names_in(folder: Path) -> list[str]:
    """List a folder as the module tools do, without hidden files and editors' backups."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (pathlib is slower)
    except FileNotFoundError:
        return []
    return sorted((name for name in names if not name.startswith(".") and not name.endswith("~")), key=versions.order)


def locate(folder: Path, name: str, library: Library) -> Installation:
    """This is quick enough for every run. check_files.py checks that the files are complete."""
    if not versions.NAME.fullmatch(name):
        raise UserError(f"{folder}: a version's name may hold only letters, digits and . _ + -. Rename the folder.")
    if not folder.is_dir():
        raise BrokenError(f"{folder} does not exist. Install it, or remove it from modulefiles_versions.")
    root, lib = _root_and_lib(folder, library)
    include, numbers = _headers(root, library)
    installation = Installation(name, root, lib, include, numbers, _soname(lib, library.library, numbers))
    if not versions.fits(name, installation.version):
        raise BrokenError(
            f"{folder} holds {library.title} {installation.version}.",
            f"Rename the folder to that version, or put the files of {name} back.",
        )
    is_short = not versions.begins_with(name, installation.version)
    if is_short and folder.is_symlink() and versions.of_folder(folder.resolve().name, library.name) != name:
        raise AliasError(name)
    return installation


def lib_folder(root: Path, library: Library) -> Path | None:
    folders = (folder for pattern in library.lib_folders for folder in _matching(root, pattern))
    return next((lib for lib in folders if any(name.startswith(library.library) for name in files.names_in(lib))), None)


def incomplete(root: Path, cause: str) -> str:
    return f"{root} is incomplete: {cause}. Unpack or copy it again, or remove it."


def _root_and_lib(folder: Path, library: Library) -> tuple[Path, Path]:
    """An archive that was unpacked inside the version's folder is one level deeper."""
    if lib := lib_folder(folder, library):
        return folder, lib
    found = [(folder / name, lib) for name in names_in(folder) if (lib := lib_folder(folder / name, library))]
    if len(found) > 1:
        names = " and ".join(root.name for root, _ in found)
        raise UserError(f"{folder} holds several copies: {names}. Move each to a folder of its own in {folder.parent}.")
    if not found:
        places = " or ".join(place for place in library.lib_folders if "*" not in place)
        raise BrokenError(incomplete(folder, f"there is no {library.library or 'file'} in {places}"))
    return found[0]


def _headers(root: Path, library: Library) -> tuple[Path, tuple[int, ...]]:
    """Debian's packages put them in a folder such as include/x86_64-linux-gnu."""
    if not library.headers:
        return root / library.include_folder, ()
    for place in (library.include_folder, f"{library.include_folder}/*-linux-gnu"):
        for include in _matching(root, place):
            for header in (header for pattern in library.headers for header in _matching(include, pattern)):
                if numbers := versions.declared_in(header.read_bytes().decode(errors="replace"), library):
                    return include, numbers
    raise RejectedError(incomplete(root, f"no {library.include_folder}/{library.headers[0]} gives its version"))


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if path.exists())


def _soname(lib: Path, unversioned: str, numbers: tuple[int, ...]) -> str:
    """Programs ask for libnccl.so.2, not for libnccl.so or libnccl.so.2.22.3."""
    if not unversioned:
        return ""
    if numbers and (lib / f"{unversioned}.{numbers[0]}").exists():
        return f"{unversioned}.{numbers[0]}"
    names = [file.name for file in _matching(lib, f"{unversioned}*")]
    return min(names, key=lambda name: (name == unversioned, len(name), name), default=unversioned)


class VersionFolders:
    def __init__(self, library: str, request: Request) -> None:
        self.path = Path(request.library_dir, library)
        self._library, self._request = library, request

    def version_of(self, folder: str) -> str:
        """Lmod accepts a + in a name, so a module that is already published with one keeps it."""
        return folder if "+" in folder and self._is_published(folder) else versions.of_folder(folder, self._library)

    def candidates(self) -> tuple[dict[str, Path], list[ModuleOutcome]]:
        """Return the folder of each version, and an outcome for each folder that is ignored."""
        found: dict[str, Path] = {}
        ignored = []
        names = []
        for name in names_in(self.path):
            if (self.path / name).is_dir():
                names.append(name)
            elif not (self.path / name).exists() and not self._is_published(self.version_of(name)):
                ignored.append(ModuleOutcome(self._library, name, State.IGNORED, "a broken link"))
        for name in sorted(names, key=lambda name: self.version_of(name) != name):  # the site's own names come first
            if reason := self._why_ignored(name, found):
                ignored.append(ModuleOutcome(self._library, name, State.IGNORED, reason))
            else:
                found[self.version_of(name)] = self.path / name
        if self._library not in self._request.versions:
            return found, ignored
        # A version that is retiring needs its warning, whether or not it is still listed.
        retiring = [name for name in found if self._request.retirement_of(self._library, name).state]
        listed = [*map(self.version_of, self._request.versions[self._library]), *filter(self._is_published, retiring)]
        return {version: found.get(version, self.path / version) for version in listed}, []

    def _is_published(self, version: str) -> bool:
        return Path(self._request.modulefiles_dir, self._library, version).is_file()

    def _why_ignored(self, name: str, found: dict[str, Path]) -> str:
        version = self.version_of(name)
        if not version:
            return "not a version"
        if version == name:
            return ""
        if versions.architecture_in(name) not in ("", os.uname().machine):
            return "for another architecture"
        numbers, path = versions.order(version)[0], (self.path / name).resolve()
        for other, folder in found.items():
            is_its_link = folder.resolve() == path and len(versions.order(other)[0]) >= min(len(numbers), 3)
            if is_its_link or other == version:
                return f"the same version as {other}"
        return ""
