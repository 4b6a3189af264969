"""Configure and run Prometheus. With `only_flags`, write just its flags."""

from __future__ import annotations

from typing import Any

from gpufleet.monitoring import prometheus

from ..plugin_utils.monitoring import MonitoringAction


class ActionModule(MonitoringAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings("prometheus", "alertmanager")
        flags = prometheus.flags(settings)
        if arguments.get("only_flags"):
            return self.install([flags])
        return self.install(self.prometheus_files(settings), "prometheus", [flags])
