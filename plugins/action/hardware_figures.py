"""Measure a host's hardware in one SSH command. The task never fails: it gives `figures`, or else a `msg`."""

from __future__ import annotations

from typing import Any

from gpufleet.admin.health_summary import HostHealth
from gpufleet.errors import UserError
from gpufleet.health.collect.figures import measure

from ..plugin_utils.action import FleetAction, HostUnreachableError
from ..plugin_utils.health import settings_of


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        try:
            _, settings = settings_of(variables, self._templar, with_profile=False)
            return {"changed": False, "figures": self.call_on_host(measure, settings.to_json())}
        except HostUnreachableError as error:
            return {"changed": False, "msg": HostHealth.unreachable(str(error)).findings[0].summary}
        except UserError as error:
            return {"changed": False, "msg": str(error)}
