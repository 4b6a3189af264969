"""List the folders of a library's versions on this host, and give each its module version."""

from __future__ import annotations

import os
from pathlib import Path

from gpufleet.modulefiles import versions
from gpufleet.modulefiles.discover import names_in
from gpufleet.modulefiles.model import ModuleOutcome, Request, State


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
