"""Let one run at a time change the cluster. These functions run on the controller, which every admin reaches.

The lock expires unless the run renews it. So it becomes free if the admin's machine goes off or loses its network.
"""

from __future__ import annotations

import fcntl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpufleet.common.files import explained
from gpufleet.common.stored import Format

FOLDER = Path("/run/gpufleet-locks")
LEASE_S = 45
RENEWAL_S = 8

_LEASE = Format("gpufleet lock", 1)
_FIELDS = ("run", "who", "expires")


def take(request: Mapping[str, Any]) -> dict[str, Any]:
    """Take or renew the lock request["name"] for request["run"]. The answer is the lease, ours or another run's."""
    with _lease_of(request["name"]) as (file, lease):
        now = time.monotonic()
        if not lease or lease["run"] == request["run"] or lease["expires"] < now:
            lease = {"run": request["run"], "who": request["who"], "expires": now + LEASE_S}
            _LEASE.save(file, lease)
        return lease


def release(request: Mapping[str, Any]) -> None:
    with _lease_of(request["name"]) as (file, lease):
        if lease and lease["run"] == request["run"]:
            file.unlink()


@contextmanager
def _lease_of(name: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    file = FOLDER / f"{quote(name, safe='')}.json"
    with explained(f"{FOLDER} cannot be used", "Run as root, and check that /run has room."):
        FOLDER.mkdir(0o700, exist_ok=True)
        with (FOLDER / "guard").open("w") as guard:
            fcntl.flock(guard, fcntl.LOCK_EX)
            yield file, _LEASE.load(file, lambda lease: {key: lease[key] for key in _FIELDS}) if file.exists() else {}
