"""Configure and run Alertmanager. With `only_flags`, write just its flags."""

from __future__ import annotations

from typing import Any

from gpufleet.monitoring import alertmanager

from ..plugin_utils.monitoring import MonitoringAction


class ActionModule(MonitoringAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings("alertmanager")
        flags = alertmanager.flags(settings)
        if arguments.get("only_flags"):
            return self.install([flags])
        for warning in alertmanager.warnings(settings, variables["group_names"]):
            self.show(warning)
        return self.install(alertmanager.files(settings), "prometheus-alertmanager", [flags])
