"""The modules that may go from shared folders, each with one host to remove it."""

from __future__ import annotations

from typing import Any

from ansible.plugins.lookup import LookupBase

from gpufleet.modules import sharing

from ..plugin_utils import modulefile_reports


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        reports = modulefile_reports.load(variables["ansible_play_hosts_all"])
        return [
            {"module": orphan.outcome.module, "hosts": orphan.hosts}
            for orphan in sharing.orphans(reports, variables["groups"]["all"])
            if not orphan.obstacle
        ]
