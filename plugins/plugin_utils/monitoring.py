"""The base class of the actions that set up node_exporter, Prometheus, Alertmanager and Grafana."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from gpufleet.admin.monitoring import prometheus
from gpufleet.admin.monitoring.targets import HOST_VARIABLES, monitored_hosts, targets
from gpufleet.monitoring import foreign, passwords
from gpufleet.monitoring.service import File, configure

from .action import FleetAction, plain
from .host_variables import templated, values, variables_in_task
from .specs import role_options, validated


class MonitoringAction(FleetAction):
    def settings(self, *roles: str) -> dict[str, Any]:
        """The roles' variables, validated. They are not task arguments, because Ansible may print those."""
        options = {name: spec for role in roles for name, spec in role_options(role).items()}
        host = self._variables["inventory_hostname"]
        return validated(
            options, values(host, templated(self._task, host, self._variables), options), "Correct the inventory"
        )

    def prometheus_files(self, settings: Mapping[str, Any]) -> list[File]:
        """Prometheus scrapes every host, also under --limit."""
        groups, hostvars = plain(self._variables["groups"]), self._variables["hostvars"]
        given = {host: values(host, hostvars[host], HOST_VARIABLES) for host in monitored_hosts(groups)}
        if "node_exporter_port" in self._variables:  # the play or the role may have set it, and hostvars lacks that
            for host in given:
                given[host] |= values(host, variables_in_task(self._task, host), ["node_exporter_port"])
        return prometheus.files(settings, groups, targets(groups, given))

    def refuse_foreign(self, files: Sequence[File], settings: Mapping[str, Any], unit: str = "") -> None:
        marks = {file.path: file.mark for file in files}
        replace = settings["monitoring_replace_foreign_config"]
        self.call_on_host(foreign.refuse, {"marks": marks, "replace": replace, "unit": unit})

    def ensure_password(self, service: str) -> dict[str, Any]:
        return self.change_host(passwords.ensure, {"path": passwords.path_of(service)})

    def set_up_server(
        self,
        service: str,
        unit: str,
        settings: Mapping[str, Any],
        read_at_start: Callable[[str], list[File]],
        files: Sequence[File],
    ) -> dict[str, Any]:
        """The task's `only` stops it early. `read_at_start` takes the hash of the service's password."""
        if only := self._task.args.get("only"):
            self.refuse_foreign([*read_at_start(""), *files], settings, unit)
        if only == "check":
            return {}
        at_start = read_at_start(self.ensure_password(service)["hash"])
        return self.install(at_start) if only else self.install([*at_start, *files], unit, at_start)

    def install(
        self, files: Sequence[File], unit: str = "", read_at_start: Sequence[File] = (), reloads: bool = True
    ) -> dict[str, Any]:
        request = {"files": [asdict(file) for file in files], "read_at_start": [file.path for file in read_at_start]}
        return self.change_host(configure, {**request, "unit": unit, "reloads": reloads})
