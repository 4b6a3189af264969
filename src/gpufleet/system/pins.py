"""Install a role's packages at exact versions, hold them, and keep a record of that for the health check."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpufleet.common.stored import Format

if TYPE_CHECKING:  # a health check on a host with no records needs none of these
    from gpufleet.common.changes import Changes
    from gpufleet.system.packages import Packages
    from gpufleet.system.policy import Versions

FOLDER = Path("/etc/gpufleet/pinned")
_FORMAT = Format("gpufleet pinned packages", 1)


@dataclass(frozen=True)
class Pins:
    """What one role has installed on this host."""

    packages: Versions = field(default_factory=dict)
    services: list[str] = field(default_factory=list)  # those that should be running
    playbook: str = "site.yml"  # puts them right again
    files: dict[str, str] = field(default_factory=dict)  # by a file's checksum, the package that came from it

    @classmethod
    def of(cls, role: str) -> Pins:
        path = FOLDER / f"{role}.json"
        return cls.load(path) if path.exists() else cls()

    @classmethod
    def load(cls, path: Path) -> Pins:
        return _FORMAT.load(
            path, lambda saved: cls(dict(saved["packages"]), list(saved["services"]), saved["playbook"], saved["files"])
        )

    def keep(self, role: str, packages: Packages, changes: Changes) -> None:
        """Hold the packages, release those that the role no longer pins, and write the record."""
        path = FOLDER / f"{role}.json"
        of_others = {name for other in FOLDER.glob("*.json") if other != path for name in Pins.load(other).packages}
        packages.hold(list(self.packages))
        packages.release(sorted(Pins.of(role).packages.keys() - self.packages.keys() - of_others))
        if self.packages or self.services:
            ordered = {**asdict(self), "packages": dict(sorted(self.packages.items()))}
            changes.write(path, _FORMAT.as_text(ordered))
        else:
            changes.remove(path)


def pin(request: Mapping[str, Any]) -> dict[str, Any]:
    """The keys are those of the task pinned_packages, but `files` has each file's path on this host, by its checksum.

    With empty paths, it changes nothing and answers `needs_files`, unless those files are installed already.
    """
    from gpufleet.common.changes import Changes
    from gpufleet.system.packages import Packages

    changes = Changes(request)
    packages, before = Packages(changes), Pins.of(request["role"])
    versions, paths = dict(request["versions"]), request["files"]
    if all(paths.values()):
        files = {checksum: packages.content_of(path)[0] for checksum, path in paths.items()}
    elif _are_installed(list(paths), before, packages):
        files = {checksum: before.files[checksum] for checksum in paths}
        versions.update({name: before.packages[name] for name in files.values()})
    else:
        return {"needs_files": True}
    # A package can be built again under the same version, as pyxis is for each release of Slurm.
    rebuilt = [path for checksum, path in paths.items() if checksum not in before.files and packages.has(path)]
    installed = packages.install_exactly(versions, [path for path in paths.values() if path])
    packages.reinstall(rebuilt)
    is_new = bool(changes.made)
    Pins(installed, request["services"], request["playbook"], files).keep(request["role"], packages, changes)
    return changes.result(versions=installed, installed=is_new)


def _are_installed(checksums: Sequence[str], pins: Pins, packages: Packages) -> bool:
    if not pins.files.keys() >= set(checksums):
        return False
    names = [pins.files[checksum] for checksum in checksums]
    return packages.installed(names) == {name: pins.packages[name] for name in names}
