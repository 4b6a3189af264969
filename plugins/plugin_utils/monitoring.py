"""What the actions that set up node_exporter, Prometheus, Alertmanager and Grafana share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from gpufleet.admin import shipped
from gpufleet.admin.monitoring import prometheus
from gpufleet.admin.monitoring.targets import HOST_VARIABLES, monitored_hosts, targets
from gpufleet.errors import UserError
from gpufleet.monitoring import foreign, passwords
from gpufleet.monitoring.service import File, configure

from .action import FleetAction, plain
from .slurm_inventory import options_of


class MonitoringAction(FleetAction):
    def settings(self, *roles: str) -> dict[str, Any]:
        """The roles' variables, typed as their specs say. They are no task arguments, which Ansible may print."""
        options = {name: spec for role in roles for name, spec in options_of(shipped.path_of(f"roles/{role}")).items()}
        given = plain(
            {name: self._templar.template(self._variables[name]) for name in options if name in self._variables}
        )
        checked = ArgumentSpecValidator(options).validate(
            {name: given[name] for name in given if given[name] is not None}
        )
        if checked.error_messages:
            raise UserError(f"Correct the inventory: {checked.error_messages[0]}")
        return dict(checked.validated_parameters)

    def prometheus_files(self, settings: Mapping[str, Any]) -> list[File]:
        groups = plain(self._variables["groups"])
        hosts = {host: self._variables["hostvars"][host] for host in monitored_hosts(groups)}  # whatever --limit says
        given = {
            host: plain({name: its[name] for name in HOST_VARIABLES if name in its}) for host, its in hosts.items()
        }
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
        """As far as the task's `only` says. `read_at_start` takes the hash of the service's password."""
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
