"""Run node_exporter. `only: flags` checks the existing files and writes the flags."""

from __future__ import annotations

from typing import Any

from gpufleet.admin.monitoring import node_exporter

from ..plugin_utils.monitoring import MonitoringAction


class ActionModule(MonitoringAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings("node_exporter")
        files = node_exporter.files(settings, arguments.get("password_hash") or "")
        if arguments.get("only") == "flags":
            self.refuse_foreign(files, settings, node_exporter.UNIT)
            return self.install(files)
        return self.install(files, node_exporter.UNIT, files, reloads=False)
