"""The path of the `gpufleet` command, packed for the cluster; or, with the term "checksum", its SHA-256."""

from __future__ import annotations

import hashlib
from typing import Any

from ansible.plugins.lookup import LookupBase

from gpufleet import bundle

from ..plugin_utils.run_cache import built_once


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        path = built_once("command", bundle.executable)
        return [hashlib.sha256(path.read_bytes()).hexdigest() if terms == ["checksum"] else str(path)]
