"""Repeat a step on a host while it has something to wait for."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from gpufleet.errors import UserError

from .action import FleetAction

_LONGEST_PAUSE_S = 30.0


class WaitingAction(FleetAction):
    def repeat(self, step: Callable[[Any], Any], request: dict[str, Any], nodes: str) -> dict[str, Any]:
        """Call the step until its answer has no `waiting_for`, or the request's `wait_minutes` are over."""
        minutes = request["wait_minutes"]
        deadline, pause_s, shown = time.monotonic() + 60 * minutes, 0.5, ""
        while True:
            answer: dict[str, Any] = self.call_on_host(step, {**request, "check": self._task.check_mode})
            waiting_for = answer.pop("waiting_for", "")
            if not waiting_for:
                break
            if time.monotonic() > deadline:
                raise UserError(f"Waited {minutes:g} min for {waiting_for}. Run the same command to wait again.")
            if waiting_for != shown:
                self.show(f"{nodes}: waiting up to {minutes:g} min for {waiting_for}")
            time.sleep(pause_s)
            shown, pause_s = waiting_for, min(1.3 * pause_s, _LONGEST_PAUSE_S)
        if answer.get("msg") and not answer.get("failed"):
            self.show(f"{nodes}: {answer['msg']}")
        return answer
