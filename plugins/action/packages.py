"""Install packages with apt or dnf, by Debian's names or the host's own.

`names` are installed if they are missing, and `may_remove` lets them replace those that they conflict with.
`versions` (by name) and a `file` on the host may also upgrade. `hold` keeps those that are there at their versions.
"""

from __future__ import annotations

from typing import Any

from gpufleet.system import packages

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return self.change_host(packages.provide, arguments)
