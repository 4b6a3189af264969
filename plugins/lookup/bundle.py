"""The path of the `gpufleet` command, packed for the cluster."""

from __future__ import annotations

from typing import Any

from ansible.plugins.lookup import LookupBase

from gpufleet import bundle

from ..plugin_utils.run_cache import built_once


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        return [str(built_once("command", bundle.executable))]
