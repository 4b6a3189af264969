"""Give a host's variables as `hostvars` does, but with those of the play, the role and the task."""

from __future__ import annotations

from typing import Any

from ansible._internal._task import TaskContext
from ansible.plugins.lookup import LookupBase

from ..plugin_utils.variables import PlayHostVars


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> list[Any]:
        hostvars = PlayHostVars(variables["hostvars"], TaskContext.current().task)
        return [hostvars[host] for host in terms]
