"""Tell a rebuild which nodes gpufleet has drained. Without its drain, a node would count as released by an admin."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gpufleet.common.state_root import Folders
from gpufleet.controller.store import StateStore
from gpufleet.protocol.settings import ServiceSettings


def list_drains(_: Mapping[str, Any]) -> dict[str, Any]:
    """Each node's reason. There are none unless the state has survived."""
    with TemporaryDirectory() as memory, closing(StateStore(Folders.load().controller, Path(memory))) as store:
        records = store.load(ServiceSettings(), time.time()).records
    return {"drains": {name: record.drain.reason for name, record in records.items() if record.drain}}
