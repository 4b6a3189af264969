"""The BMCs that a repair may use, with the system UUIDs to recognise them by. Only root can read the file.

Power saving has its own files, so that either feature can be turned on and off without the other.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.remembered import Remembered
from gpufleet.common.stored import Format
from gpufleet.power.bmc import Bmc
from gpufleet.power.identity import Uuids

FILE = Path("/etc/gpufleet/repair-bmcs.json")
PLAYBOOK = "playbooks/health-service.yml"

_FORMAT = Format("gpufleet repair bmcs", 1)


@dataclass(frozen=True)
class RepairBmcs:
    bmcs: Mapping[str, Bmc]  # by node
    uuids: Uuids

    @classmethod
    def load(cls) -> RepairBmcs:
        return _load(FILE) if FILE.exists() else cls({}, Uuids({}, PLAYBOOK))

    def as_text(self) -> str:
        bmcs = {node: asdict(bmc) for node, bmc in sorted(self.bmcs.items())}
        return _FORMAT.as_text({"bmcs": bmcs, "uuids": dict(sorted(self.uuids.by_host.items()))})

    @classmethod
    def _from_json(cls, document: Mapping[str, Any]) -> RepairBmcs:
        return cls({node: Bmc(**entry) for node, entry in document["bmcs"].items()}, Uuids(document["uuids"], PLAYBOOK))


_load = Remembered(lambda path: _FORMAT.load(path, RepairBmcs._from_json))  # each round asks about each drained node
