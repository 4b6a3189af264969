"""The text of the controller's /etc/gpufleet/nodes.json: all compute nodes, whatever --limit says."""

from __future__ import annotations

from typing import Any

from ansible._internal._task import TaskContext
from ansible.plugins.lookup import LookupBase

from gpufleet.controller import roster

from ..plugin_utils.node_names import node_names
from ..plugin_utils.variables import PlayHostVars


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> list[str]:
        hostvars = PlayHostVars(variables["hostvars"], TaskContext.current().task)
        return [roster.as_text(node_names(hostvars, variables["groups"].get("compute", ())).values())]
