"""Read the variables of any host, with those of the play, the role and the task, which Ansible's `hostvars` lacks."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleError, AnsibleTemplateSyntaxError
from ansible.vars.hostvars import HostVars, HostVarsVars

from gpufleet.errors import UserError

from .specs import all_options

Template = Callable[[Any], Any]


def plain(value: Any) -> Any:
    """Convert Ansible's lazy, tagged values to ordinary lists, dicts and strings."""
    return json.loads(json.dumps(value, default=str))


def values(variables: Mapping[str, Any], names: Iterable[str], template: Template | None = None) -> dict[str, Any]:
    """Leaves out what is undefined or null. A task's variables need `template`, and those from hostvars do not."""
    found = {name: _value(variables, name, template) for name in names if name in variables}
    return {name: value for name, value in found.items() if value is not None}


def _value(variables: Mapping[str, Any], name: str, template: Template | None) -> Any:
    try:
        return plain(template(variables[name]) if template else variables[name])
    except AnsibleError as error:
        problem = f"{variables['inventory_hostname']}: Ansible cannot evaluate {name}"
        # Ansible's message would show a part of the value, which may be a secret.
        if name.endswith("_password") or isinstance(error, AnsibleTemplateSyntaxError):
            raise UserError(
                f"{problem}. Check the variables that it uses, and their vault. "
                "Put !unsafe before text that contains a { and is not Jinja."
            ) from None
        raise UserError(f"{problem}: {error}. Correct it in the inventory.") from error


def variables_in_task(task: Any, host: str) -> Any:
    """The variables that the task would have on that host, even if the host is not in the play."""
    manager = task.get_variable_manager()
    raw = manager.get_vars(play=task.get_play(), task=task, host=manager._inventory.get_host(host))
    return HostVarsVars(raw, task.get_loader(), host)


class PlayHostVars(HostVars):
    """Like `hostvars`, but a host of the play has its `variables_in_task`, even if --limit leaves the host out.

    `raw_get` still gives only what Ansible's `hostvars` has.
    """

    def __init__(self, hostvars: Any, task: Any) -> None:
        self.__dict__.update(vars(hostvars))  # HostVars.__init__ would install this object for all tasks
        self._task, self._play = task, task.get_play()

    def __getitem__(self, host: str) -> Any:
        if host in self._hosts_with_play_variables:
            return variables_in_task(self._task, host)
        return super().__getitem__(host)

    @cached_property
    def _hosts_with_play_variables(self) -> set[str]:
        """Empty in gpufleet's own playbooks, which so keep Ansible's faster `hostvars`."""
        if not (self._play.get_vars_files() or self._names_set_by_the_play() & {*all_options(), "ansible_host"}):
            return set()
        hosts = self._inventory.get_hosts(self._play.hosts, ignore_limits=True, ignore_restrictions=True)
        return {host.name for host in hosts}

    def _names_set_by_the_play(self) -> set[str]:
        sources = [self._play.get_vars(), self._task.get_vars(), self._task.get_include_params()]
        sources += [role.get_vars() for role in self._play.roles]
        if self._task._role:
            sources.append(self._task._role.get_vars(self._task.get_dep_chain()))
        return {name for source in sources for name in source}
