"""Configure and run node_exporter, Prometheus, Alertmanager, the alert keeper or Grafana."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from types import ModuleType
from typing import Any

from gpufleet.admin.monitoring import alert_keeper, alertmanager, grafana, node_exporter, prometheus
from gpufleet.monitoring import foreign, passwords
from gpufleet.monitoring.service import File, configure, read

from ..plugin_utils import exporters
from ..plugin_utils.action import FleetAction
from ..plugin_utils.monitoring import prometheus_files, read_settings


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        name, self._only = arguments["name"], arguments.get("only")
        role = "prometheus" if name == "alert_keeper" else name
        settings = self._settings = read_settings(role, variables, self._templar.template)
        if name == "alert_keeper":
            files = alert_keeper.files(settings)
            return self._install(files, alert_keeper.UNIT, files, reloads=False)
        if name == "node_exporter":
            return self._node_exporter(arguments["password_hash"])
        if name == "grafana":
            return self._grafana()
        if name == "prometheus":
            files = prometheus_files(self._task, variables, settings, None if self._only else self._old_main_file)
            return self._server(name, prometheus, [*prometheus.password_files(), *files])
        for warning in () if self._only else alertmanager.warnings(settings, variables["groups"]):
            self.show(warning)
        return self._server(name, alertmanager, alertmanager.files(settings, variables["ansible_facts"]["os_family"]))

    def _old_main_file(self) -> str:
        return str(self.call_on_host(read, prometheus.MAIN_FILE))

    def _node_exporter(self, password_hash: str) -> dict[str, Any]:
        files = node_exporter.files(self._settings, password_hash)
        if self._only:
            self._refuse_foreign(files, node_exporter.UNIT)
            return self._install(files) if self._only == "flags" else {}
        return self._install(files, node_exporter.UNIT, files, reloads=False)

    def _grafana(self) -> dict[str, Any]:
        at_start = grafana.files_read_at_start(self._settings)
        if self._only:
            self._refuse_foreign(at_start)
            return {}
        unit = "grafana-server" if self._settings["grafana_install"] else ""
        dashboards = grafana.dashboard_files(exporters.wanted(self._variables))
        return self._install([*at_start, *dashboards], unit, at_start, reloads=False)

    def _server(self, name: str, server: ModuleType, files: Sequence[File]) -> dict[str, Any]:
        """Prometheus and Alertmanager read their flags and their password's hash at the start, and reload `files`."""
        if self._only:
            self._refuse_foreign([*server.files_read_at_start(self._settings, ""), *files], server.UNIT)
        if self._only == "check":
            return {}
        password = self.change_host(passwords.ensure, {"path": passwords.path_of(name)})
        at_start = server.files_read_at_start(self._settings, password["hash"])
        return self._install(at_start) if self._only else self._install([*at_start, *files], server.UNIT, at_start)

    def _refuse_foreign(self, files: Sequence[File], unit: str = "") -> None:
        marks = {file.path: file.mark for file in files}
        replace = self._settings["monitoring_replace_foreign_config"]
        self.call_on_host(foreign.refuse, {"marks": marks, "replace": replace, "unit": unit})

    def _install(
        self, files: Sequence[File], unit: str = "", read_at_start: Sequence[File] = (), reloads: bool = True
    ) -> dict[str, Any]:
        request = {"files": [asdict(file) for file in files], "read_at_start": [file.path for file in read_at_start]}
        return self.change_host(configure, {**request, "unit": unit, "reloads": reloads})
