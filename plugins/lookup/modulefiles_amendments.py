"""The changes that had to wait for all hosts' reports, each with the hosts whose folder it is for."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.lookup import LookupBase

from gpufleet.admin.modulefiles import decisions

from ..plugin_utils import modulefile_reports


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        reports = modulefile_reports.load(variables["ansible_play_hosts_all"])
        return [
            {"hosts": hosts, "modules": ", ".join(each.module for each in outcomes), "outcomes": json.dumps(outcomes)}
            for hosts, outcomes in decisions.folder_changes(reports, variables["groups"]["all"])
        ]
