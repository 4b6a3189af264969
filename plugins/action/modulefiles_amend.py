"""Remove modules from a folder or move its default, for all the hosts that share it."""

from __future__ import annotations

import json
from typing import Any

from gpufleet.admin.modulefiles import decisions
from gpufleet.errors import UserError
from gpufleet.modulefiles import folder_changes
from gpufleet.modulefiles.model import HostReport, ModuleOutcome, State

from ..plugin_utils import modulefile_reports
from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        reports, first = modulefile_reports.load(arguments["hosts"]), arguments["hosts"][0]
        outcomes = HostReport.from_json([[], json.loads(arguments["outcomes"])]).outcomes
        try:
            if not self._task.check_mode:
                self.call_on_host(
                    folder_changes.apply, [first.replace("/", "_"), reports[first]._replace(outcomes=outcomes)]
                )
        except UserError as error:  # the summary fails the run. After a failure here it would not be shown.
            failures = [ModuleOutcome(each.library, each.version, State.FAILED, str(error)) for each in outcomes]
            report = reports[first]._replace(outcomes=[*reports[first].outcomes, *failures])
            modulefile_reports.save(first, report)
            return {"changed": False}
        for name, report in reports.items():
            modulefile_reports.save(name, decisions.report_after(report, outcomes))
        return {"changed": True}
