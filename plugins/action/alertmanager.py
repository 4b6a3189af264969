"""Configure and run Alertmanager. `only: check` checks the existing files, and `only: flags` also writes the flags."""

from __future__ import annotations

from functools import partial
from typing import Any

from gpufleet.admin.monitoring import alertmanager

from ..plugin_utils.monitoring import MonitoringAction


class ActionModule(MonitoringAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings("alertmanager")
        files = alertmanager.files(settings, variables["ansible_facts"]["os_family"])
        if not arguments.get("only"):
            for warning in alertmanager.warnings(settings):
                self.show(warning)
        at_start = partial(alertmanager.files_read_at_start, settings)
        return self.set_up_server("alertmanager", alertmanager.UNIT, settings, at_start, files)
