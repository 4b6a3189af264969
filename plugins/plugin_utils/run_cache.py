"""Share a piece of work among Ansible's workers, of which there is a new one for each host and task."""

from __future__ import annotations

import fcntl
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from ansible import constants

from gpufleet.common.files import write_atomically


def run_file(name: str) -> Path:
    """The path for a file that all workers see. Ansible removes it when the run ends."""
    return Path(constants.DEFAULT_LOCAL_TMP, f"gpufleet-{quote(name, safe='')}")


def built_once(name: str, build: Callable[[], bytes]) -> Path:
    """A private file with what `build` returns."""
    path = run_file(name)
    with Path(f"{path}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            write_atomically(path, build(), 0o600)
    return path
