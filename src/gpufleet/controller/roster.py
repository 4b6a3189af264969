"""The inventory's compute nodes, by which the controller tells a node that has left from one that Slurm has lost."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from gpufleet.common.hostlist import natural_key
from gpufleet.common.stored import Format
from gpufleet.protocol.reports import text

FILE = Path("/etc/gpufleet/nodes.json")

_FORMAT = Format("gpufleet nodes", 1)


def as_text(names: Iterable[str]) -> str:
    document = {"format": _FORMAT.name, "version": _FORMAT.version, "nodes": sorted(names, key=natural_key)}
    return json.dumps(document, indent=1) + "\n"


def load() -> frozenset[str] | None:
    return _FORMAT.load(FILE, lambda document: frozenset(map(text, document["nodes"]))) if FILE.exists() else None
