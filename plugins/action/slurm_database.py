"""Create slurmdbd's database and write slurmdbd.conf. The password never comes back from the host."""

from __future__ import annotations

from typing import Any

from gpufleet.slurm.accounting import daemon

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return dict(self.call_on_host(daemon.configure, {**arguments, "check": self._task.check_mode}))
