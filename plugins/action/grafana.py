"""Write Grafana's settings and dashboards, and run it. `only: check` checks the existing files."""

from __future__ import annotations

from typing import Any

from gpufleet.admin.monitoring import grafana

from ..plugin_utils.monitoring import MonitoringAction


class ActionModule(MonitoringAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings("grafana", "prometheus")
        at_start = grafana.files_read_at_start(settings)
        if arguments.get("only") == "check":
            self.refuse_foreign(at_start, settings)
            return {}
        unit = "grafana-server" if settings["grafana_install"] else ""
        return self.install([*at_start, *grafana.dashboard_files()], unit, at_start, reloads=False)
