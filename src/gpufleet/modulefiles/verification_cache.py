"""Remember what this host has verified. An entry is valid until its modulefile, settings or any used file changes."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gpufleet.common.light_typing import Any, NamedTuple
from gpufleet.modulefiles.folder import Folder

FORMAT = 1


class Verification(NamedTuple):
    cuda: int
    files: dict[str, str]  # the state of each file that was used, by path
    checksum: str = ""  # of the modulefile and the settings


class VerificationCache:
    """Losing this file costs only time, so a damaged file or another format counts as empty."""

    def __init__(self, folder: Folder, host: str) -> None:
        self._folder, self._name = folder, f".gpufleet/proofs/{host}.json"
        self._entries: dict[str, Verification] = {}
        self.lmod_state = ""  # the state of the modulefiles when Lmod's cache was last refreshed
        self.tool = self.tool_checksum = ""  # the module tool, and a checksum of the files used to find it
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads(folder.read(self._name))
            if stored["format"] == FORMAT:
                self._entries = {module: Verification(*entry) for module, entry in stored["proofs"].items()}
                self.lmod_state = stored["cached"]
                self.tool, self.tool_checksum = map(str, stored["tool"])
        self._stored = self._document()

    def __contains__(self, module: str) -> bool:
        """Whether the module has ever passed."""
        return module in self._entries

    def valid(self, module: str, checksum: str) -> Verification | None:
        entry = self._entries.get(module)
        if entry and entry.checksum == checksum and all(_state(path) == was for path, was in entry.files.items()):
            return entry
        return None

    def depends_on(self, module: str, folder: Path) -> bool:
        verification = self._entries.get(module)
        return bool(verification and any(path.startswith(f"{folder}/") for path in verification.files))

    def add(self, module: str, verification: Verification) -> None:
        self._entries[module] = verification

    def invalidate(self, module: str) -> None:
        if module in self._entries:
            self._entries[module] = Verification(0, {})

    def save(self) -> None:
        with suppress(OSError):  # a host that cannot write here verifies everything at every run
            if self._document() != self._stored and self._folder.path.is_dir():
                self._folder.write(self._name, json.dumps(self._document()))

    def _document(self) -> dict[str, Any]:
        tool = [self.tool, self.tool_checksum]
        return {"format": FORMAT, "proofs": dict(self._entries), "cached": self.lmod_state, "tool": tool}


def state_of(paths: Iterable[str | Path]) -> dict[str, str]:
    return {str(path): _state(str(path)) for path in paths}


def _state(path: str) -> str:
    """A file's ctime changes with its content and permissions. A folder's, such as /usr/local's, changes too often."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib is slower, and this runs for each file at every run)
        if not stat.S_ISDIR(status.st_mode):
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return f"{status.st_mode:o} {status.st_uid} {status.st_gid}"
    except OSError:
        return ""


def listing_of(*folders: Path) -> int:
    """Return a checksum of the folders' file names, which changes when a file is added."""
    names = [sorted(os.listdir(folder)) for folder in folders if folder.is_dir()]  # noqa: PTH208
    return zlib.crc32(json.dumps(names).encode())
