"""Configure and run Prometheus. With `only_flags`, write just its flags."""

from __future__ import annotations

from typing import Any

from gpufleet.monitoring import prometheus
from gpufleet.monitoring.targets import HOST_VARIABLES, monitored_hosts, targets

from ..plugin_utils.action import plain
from ..plugin_utils.monitoring import MonitoringAction


class ActionModule(MonitoringAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings("prometheus", "alertmanager")
        flags = prometheus.flags(settings)
        if arguments.get("only_flags"):
            return self.install([flags])
        groups = plain(variables["groups"])
        hosts = {host: variables["hostvars"][host] for host in monitored_hosts(groups)}  # whatever --limit says
        given = {
            host: plain({name: its[name] for name in HOST_VARIABLES if name in its}) for host, its in hosts.items()
        }
        return self.install(prometheus.files(settings, groups, targets(groups, given)), "prometheus", [flags])
