"""What the actions that set up Prometheus, Alertmanager and Grafana share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from gpufleet import data
from gpufleet.errors import UserError
from gpufleet.monitoring import prometheus
from gpufleet.monitoring.service import File, configure
from gpufleet.monitoring.targets import HOST_VARIABLES, monitored_hosts, targets

from .action import FleetAction, plain
from .slurm_inventory import options_of


class MonitoringAction(FleetAction):
    def settings(self, *roles: str) -> dict[str, Any]:
        """The roles' variables, typed as their specs say. They are no task arguments, which Ansible may print."""
        options = {name: spec for role in roles for name, spec in options_of(data.path_of(f"roles/{role}")).items()}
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

    def install(
        self, files: Sequence[File], unit: str = "", read_at_start: Sequence[File] = (), reloads: bool = True
    ) -> dict[str, Any]:
        request = {"files": [asdict(file) for file in files], "read_at_start": [file.path for file in read_at_start]}
        return self.change_host(configure, {**request, "unit": unit, "reloads": reloads})
