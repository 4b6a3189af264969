"""The base class of the actions that maintain, replace and retire nodes, one step at a time."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from gpufleet.admin.monitoring.targets import monitored_hosts
from gpufleet.errors import UserError
from gpufleet.node_changes.selection import Inventory

from .action import FleetAction
from .node_names import node_name, node_names
from .variables import plain

_LONGEST_PAUSE_S = 30.0


class NodeChangeAction(FleetAction):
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

    def plan(self, step: Callable[[Any], Any], nodes: Any) -> dict[str, Any]:
        """Call the step with a description of the inventory. `nodes` is a range or a list of ranges."""
        groups, hostvars = plain(self._variables["groups"]), self._variables["hostvars"]
        if not (groups.get("slurm_controller") and groups.get("compute")):
            raise UserError("The inventory needs hosts in the groups slurm_controller and compute, as for site.yml.")
        cluster = node_names(hostvars, monitored_hosts(groups))
        outside = {host: node_name(hostvars[host]) for host in groups["all"] if host not in cluster}
        others = [host for host in cluster if host not in groups["compute"]]
        inventory = Inventory(cluster | outside, groups["compute"], others, groups["slurm_controller"][0])
        ranges = ",".join(map(str, nodes)) if isinstance(nodes, list) else str(nodes)
        return dict(self.call_on_host(step, {"nodes": ranges, "inventory": asdict(inventory)}))
