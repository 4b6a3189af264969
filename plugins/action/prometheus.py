"""Configure and run Prometheus. `only: check` checks the existing files, and `only: flags` also writes the flags."""

from __future__ import annotations

from functools import partial
from typing import Any

from gpufleet.admin.monitoring import prometheus

from ..plugin_utils.monitoring import MonitoringAction


class ActionModule(MonitoringAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings("prometheus", "alertmanager")
        files = [*prometheus.password_files(), *self.prometheus_files(settings)]
        at_start = partial(prometheus.files_read_at_start, settings)
        return self.set_up_server("prometheus", prometheus.UNIT, settings, at_start, files)
