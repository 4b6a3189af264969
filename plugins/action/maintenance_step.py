"""Run one step of a node's maintenance on the controller, and repeat it while it has something to wait for."""

from __future__ import annotations

import time
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm import maintenance

from ..plugin_utils.action import FleetAction

_STEPS = {"take_out": maintenance.take_out, "put_back": maintenance.put_back, "give_up": maintenance.give_up}
_LONGEST_PAUSE_S = 30.0


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        node, minutes = variables["inventory_hostname"], float(arguments.get("wait_minutes", 0))
        request = {**arguments, "node": node, "check": self._task.check_mode}
        deadline, pause_s, shown = time.monotonic() + 60 * minutes, 0.5, ""
        while True:
            answer: dict[str, Any] = self.call_on_host(_STEPS[arguments["step"]], request)
            waiting_for = answer.pop("waiting_for", "")
            if not waiting_for:
                break
            if time.monotonic() > deadline:
                raise UserError(f"Waited {minutes:g} min for {waiting_for}. Run the same command to wait again.")
            if waiting_for != shown:
                self.show(f"{node}: waiting up to {minutes:g} min for {waiting_for}")
            time.sleep(pause_s)
            shown, pause_s = waiting_for, min(1.3 * pause_s, _LONGEST_PAUSE_S)
        if "msg" in answer and not answer.get("failed"):
            self.show(f"{node}: {answer['msg']}")
        return answer
