"""Let a task see what its play and its role set for the other hosts. Ansible's `hostvars` leaves that out."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ansible.vars.hostvars import HostVars, HostVarsVars

from .specs import all_options


def with_play_variables(variables: Mapping[str, Any], task: Any) -> dict[str, Any]:
    return {**variables, "hostvars": _PlayHostVars(variables["hostvars"], task)}


class _PlayHostVars(HostVars):
    """A host of the play has the variables that this task would have there, even if --limit leaves the host out.

    `raw_get` still gives only what Ansible's `hostvars` has.
    """

    def __init__(self, hostvars: Any, task: Any) -> None:
        self.__dict__.update(vars(hostvars))  # HostVars.__init__ would install this object for all tasks
        self._task, self._play = task, task.get_play()

    def __getitem__(self, name: str) -> Any:
        if name not in self._hosts_with_play_variables:
            return super().__getitem__(name)
        host = self._hosts_with_play_variables[name]
        variables = self._variable_manager.get_vars(self._play, host, self._task, include_hostvars=False)
        return HostVarsVars(variables, self._loader, name)

    @cached_property
    def _hosts_with_play_variables(self) -> dict[str, Any]:
        """Empty in gpufleet's own playbooks, which so keep Ansible's faster `hostvars`."""
        if not (self._play.get_vars_files() or self._names_set_by_the_play() & {*all_options(), "ansible_host"}):
            return {}
        hosts = self._inventory.get_hosts(self._play.hosts, ignore_limits=True, ignore_restrictions=True)
        return {host.name: host for host in hosts}

    def _names_set_by_the_play(self) -> set[str]:
        sources = [self._play.get_vars(), self._task.get_vars(), self._task.get_include_params()]
        sources += [role.get_vars() for role in self._play.roles]
        if self._task._role:
            sources.append(self._task._role.get_vars(self._task.get_dep_chain()))
        return {name for source in sources for name in source}
