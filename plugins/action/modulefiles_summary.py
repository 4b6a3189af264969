"""Show what all hosts reported about their modulefiles."""

from __future__ import annotations

from typing import Any

from gpufleet.admin.modulefiles import notes, summary
from gpufleet.errors import UserError

from ..plugin_utils import modulefile_reports
from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> None:
        reports = modulefile_reports.load(variables["ansible_play_hosts_all"])
        if self._task.diff:
            self.show(summary.diffs(reports))
        self.show(f"\n{summary.summary(reports, variables['groups']['all'], self._task.check_mode)}")
        if problems := notes.problems(reports, variables["groups"]["all"]):
            raise UserError("\n".join(problems))
