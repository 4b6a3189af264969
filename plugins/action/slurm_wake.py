"""Wake the play's sleeping nodes and wait for them, or with `only_list`, name them. Delegate it to the controller."""

from __future__ import annotations

import time
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError

from ..plugin_utils.action import FleetAction
from ..plugin_utils.node_names import node_name

_PAUSE_S = 2
_SLURMS_DELAY_S = 60
_RENEWALS_PER_IDLE_TIME = 3


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        """A controller that is broken must not stop the run that would repair it."""
        from gpufleet.power.waking import wake  # Ansible loads this file also for a run that skips the task

        saving = boolean(self._templar.template(variables.get("slurm_power_saving", False)), strict=False)
        batch = set(variables["ansible_play_batch"]).intersection(variables["groups"].get("compute", ()))
        hosts = {node_name(variables["hostvars"][host]): str(host) for host in batch}
        request = {"nodes": list(hosts), "saving": saving, "check": self._task.check_mode, "renew": True}
        try:
            if arguments["only_list"]:
                asleep = self.call_on_host(wake, {**request, "check": True})["asleep"]
                return {"changed": False, "asleep": [hosts[node] for node in asleep]}
            return {"changed": self._wake(request)}
        except UserError as error:
            if saving:
                self.show(f"Nodes that sleep will be unreachable, because the controller does not answer: {error}")
            return {"changed": False, "asleep": []}

    def _wake(self, request: dict[str, Any]) -> bool:
        from gpufleet.power.waking import idle_time_s, longest_wait_s, wake

        answer = self.call_on_host(wake, request)
        waking = fold(answer["waking"])
        if left := fold(set(answer["asleep"]) - set(answer["waking"])):
            self.show(f"{left}: asleep and out of service, so they stay off. scontrol's State=POWER_UP wakes them.")
        if waking and request["check"]:
            self.show(f"{waking}: asleep. A real run wakes them first, and this one cannot reach them.")
        elif waking:
            self.show(f"{waking}: asleep, so waiting for them to wake. --skip-tags wake leaves them off.")
            deadline = time.monotonic() + self.call_on_host(longest_wait_s, {}) + _SLURMS_DELAY_S
            self._wait(request, deadline, self.call_on_host(idle_time_s, {}) / _RENEWALS_PER_IDLE_TIME)
        return bool(waking)

    def _wait(self, request: dict[str, Any], deadline: float, renew_every_s: float) -> None:
        from gpufleet.power.waking import wake

        renewed = time.monotonic()
        while (now := time.monotonic()) < deadline:
            if is_due := now - renewed >= renew_every_s:
                renewed = now
            if not self.call_on_host(wake, {**request, "renew": is_due})["waking"]:
                return
            time.sleep(_PAUSE_S)
