"""Keep the archive of `gpufleet evidence` ready on a node whose repair has failed."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from gpufleet.common.files import explained, write_atomically
from gpufleet.errors import UserError
from gpufleet.health import evidence
from gpufleet.health.settings import HealthSettings

_KEPT = 3
_MAX_MIB = 64  # of one archive; a usual one has less than 1


def collect(settings: HealthSettings) -> str:
    """Returns the new archive's path. Only root can read it."""
    host, folder = os.uname().nodename, Path(settings.state_dir, "evidence")
    name = evidence.archive_name(host)
    content, path = evidence.packed(evidence.gather(settings, host), name), folder / f"{name}.tar.gz"
    advice = "Fetch it with: gpufleet evidence -"
    if len(content) > _MAX_MIB * 2**20:
        raise UserError(f"the archive has more than {_MAX_MIB} MiB. {advice}")
    with explained(f"{path}: cannot be written", advice):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        if shutil.disk_usage(folder).free < 2 * len(content):
            raise UserError(f"{folder}: its disk is nearly full. {advice}")
        for unfinished in folder.glob(".evidence-*"):
            unfinished.unlink()
        write_atomically(path, content, 0o600)
        older = sorted(set(folder.glob("evidence-*.tar.gz")) - {path}, key=lambda each: each.stat().st_mtime)
        for archive in older[: 1 - _KEPT]:
            archive.unlink()
    return str(path)
