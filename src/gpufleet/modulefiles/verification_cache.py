"""What this host has proven. A proof holds until the modulefile, the settings or any file that it rests on changes."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpufleet.modulefiles.folder import Folder

FORMAT = 1


class Verification(NamedTuple):
    cuda: int
    files: dict[str, str]  # by path
    checksum: str = ""  # a checksum of the text and the settings


class VerificationCache:
    """Losing this file costs only time, so one that is damaged or of another format counts as empty."""

    def __init__(self, folder: Folder, host: str) -> None:
        self._folder, self._name = folder, f".gpufleet/proofs/{host}.json"
        self._cache: dict[str, Verification] = {}
        self.lmod_state = ""  # the state of the modulefiles when Lmod's cache was last refreshed
        self.tool = self.tool_checksum = ""  # the module tool that was found, and the state of the files that led to it
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads(folder.read(self._name))
            if stored["format"] == FORMAT:
                self._cache = {module: Verification(*verification) for module, verification in stored["proofs"].items()}
                self.lmod_state = stored["cached"]
                self.tool, self.tool_checksum = map(str, stored["tool"])
        self._stored = self._document()

    def __contains__(self, module: str) -> bool:
        """Whether it has ever passed."""
        return module in self._cache

    def valid(self, module: str, checksum: str) -> Verification | None:
        verification = self._cache.get(module)
        holds = (
            verification
            and verification.checksum == checksum
            and all(_state(path) == was for path, was in verification.files.items())
        )
        return verification if holds else None

    def depends_on(self, module: str, folder: Path) -> bool:
        verification = self._cache.get(module)
        return bool(verification and any(path.startswith(f"{folder}/") for path in verification.files))

    def add(self, module: str, verification: Verification) -> None:
        self._cache[module] = verification

    def invalidate(self, module: str) -> None:
        if module in self._cache:
            self._cache[module] = Verification(0, {})

    def save(self) -> None:
        with suppress(OSError):  # a host that cannot write here proves everything at every run
            if self._document() != self._stored and self._folder.path.is_dir():
                self._folder.write(self._name, json.dumps(self._document()))

    def _document(self) -> dict[str, Any]:
        tool = [self.tool, self.tool_checksum]
        return {"format": FORMAT, "proofs": dict(self._cache), "cached": self.lmod_state, "tool": tool}


def state_of(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): _state(str(path)) for path in paths}


def _state(path: str) -> str:
    """A file's ctime follows its content and its rights. That of a folder like /usr/local changes too often."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib is slower, and this runs for each file at every run)
        if not stat.S_ISDIR(status.st_mode):
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return f"{status.st_mode:o} {status.st_uid} {status.st_gid}"
    except OSError:
        return ""


def listing_of(*folders: Path) -> int:
    """Changes when a file is added."""
    names = [sorted(os.listdir(folder)) for folder in folders if folder.is_dir()]  # noqa: PTH208
    return zlib.crc32(json.dumps(names).encode())
