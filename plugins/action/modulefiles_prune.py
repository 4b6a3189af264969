"""Remove a module from a shared folder, on behalf of all the hosts that share it."""

from __future__ import annotations

from typing import Any

from gpufleet.modules import host
from gpufleet.modules.model import State

from ..plugin_utils import modulefile_reports
from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        reports = modulefile_reports.load(arguments["hosts"])
        first = reports[arguments["hosts"][0]]
        gone = next(outcome for outcome in first.having(State.GONE) if outcome.module == arguments["module"])
        if not self._task.check_mode:
            self.call_on_host(host.remove, [first.modulefiles_dir, gone.module, gone.before])
        for name, report in reports.items():
            outcomes = [old._replace(state=State.REMOVED) if old == gone else old for old in report.outcomes]
            modulefile_reports.save(name, report._replace(outcomes=outcomes))
        return {"changed": True}
