"""Write and read the list of the inventory's compute nodes. A node that Slurm lacks is kept while it is listed here."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from gpufleet.common.convert import from_json
from gpufleet.common.hostlist import natural_key
from gpufleet.common.stored import Format

FILE = Path("/etc/gpufleet/nodes.json")

_FORMAT = Format("gpufleet nodes", 1)


def as_text(names: Iterable[str]) -> str:
    return _FORMAT.as_text({"nodes": sorted(names, key=natural_key)})


def load() -> frozenset[str] | None:
    return _FORMAT.load(FILE, lambda saved: frozenset(from_json(list[str], saved["nodes"]))) if FILE.exists() else None
