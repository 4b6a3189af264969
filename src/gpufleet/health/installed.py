"""Record the shared mounts and services that site.yml has set up: the defaults of health_mounts and health_services.

They are in a file on the host, so every playbook and command uses the same, and a host outside site.yml has none.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from gpufleet.common.light_typing import NamedTuple
from gpufleet.common.stored import Format

FILE = Path("/etc/gpufleet/health-defaults.json")

_FORMAT = Format("gpufleet health defaults", 1)


class Installed(NamedTuple):
    shares: tuple[str, ...] = ()
    services: tuple[str, ...] = ()

    @classmethod
    def on(cls, groups: Collection[str], shares: Iterable[str]) -> Installed:
        return cls(tuple(shares), ("slurmd", "munge") if "compute" in groups else ("munge",))

    def to_text(self) -> str:
        return json.dumps({"format": _FORMAT.name, "version": _FORMAT.version, **self._asdict()}, indent=2) + "\n"

    @classmethod
    def load(cls) -> Installed:
        if not FILE.exists():
            return cls()
        return _FORMAT.load(FILE, lambda it: cls(tuple(map(str, it["shares"])), tuple(map(str, it["services"]))))
