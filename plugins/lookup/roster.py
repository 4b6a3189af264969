"""The text of the controller's /etc/gpufleet/nodes.json: all compute nodes, whatever --limit says."""

from __future__ import annotations

from typing import Any

from ansible._internal._task import TaskContext
from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from gpufleet.controller import roster
from gpufleet.errors import UserError

from ..plugin_utils.node_names import compute_nodes
from ..plugin_utils.play_variables import with_play_variables


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        variables = with_play_variables(variables or {}, TaskContext.current().task)
        try:
            return [roster.as_text(compute_nodes(variables).values())]
        except UserError as error:
            raise AnsibleError(str(error)) from None
