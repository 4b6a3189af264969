"""Run one step of Slurm's set-up on a host. `step` names it; the other arguments are its request."""

from __future__ import annotations

from typing import Any

from gpufleet.slurm.setup import daemons, install, munge_key, node_watch, pam_adopt, survey

from ..plugin_utils.action import FleetAction
from ..plugin_utils.firewall import surroundings

_STEPS = {
    "survey": survey.survey_host,
    "install": install.install,
    "install_key": munge_key.install_key,
    "pause_scheduling": munge_key.pause_scheduling,
    "watch_nodes": node_watch.watch_nodes,
    "configure_controller": daemons.configure_controller,
    "configure_host": daemons.configure_host,
    "settle_nodes": node_watch.settle_nodes,
    "guard_ssh": pam_adopt.guard_ssh,
}


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        step = _STEPS[arguments.pop("step")]
        if step is survey.survey_host:
            arguments.update(surroundings(variables, variables["inventory_hostname"]))
        return self.change_host(step, arguments)
