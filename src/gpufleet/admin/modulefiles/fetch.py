"""Download an archive to the admin's machine, because the hosts may have no internet access."""

from __future__ import annotations

import fcntl
import http.client
import os
import shutil
import urllib.request
from pathlib import Path

from gpufleet.common.files import explained
from gpufleet.errors import UserError
from gpufleet.modulefiles.model import Archive
from gpufleet.modulefiles.unpack import verify_checksum

_SILENCE_LIMIT_S = 60


def fetch(archive: Archive) -> Path:
    """Return the local file. A download is cached under its checksum."""
    if "://" not in archive.source:
        file = Path(archive.source).expanduser()
        if not file.is_file():
            raise UserError(f"{archive.source} is neither on the host nor on this machine. Correct the path.")
        with explained(f"{archive.source} cannot be read", "Check its permissions."):
            verify_checksum(file, archive)
        return file.resolve()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpufleet/archives")
    file = cache / archive.sha256
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with file.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                verify_checksum(file, archive)
            except (FileNotFoundError, UserError):
                _download(archive, file)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(f"{archive.source} cannot be downloaded: {error}. Check it, or name a local file.") from error
    return file


def _download(archive: Archive, file: Path) -> None:
    partial = file.with_suffix(".part")
    try:
        with urllib.request.urlopen(archive.source, timeout=_SILENCE_LIMIT_S) as response, partial.open("wb") as output:
            shutil.copyfileobj(response, output)
        verify_checksum(partial, archive)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
