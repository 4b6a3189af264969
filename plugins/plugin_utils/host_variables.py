"""Read and validate the variables of any host, not only those of the task's own host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError, AnsibleTemplateSyntaxError
from ansible.vars.hostvars import HostVarsVars

from gpufleet.errors import UserError

from .action import plain


def variables_in_task(task: Any, host: str) -> Mapping[str, Any]:
    """The variables that the task would have on that host. hostvars lacks those of the play, the role and the task."""
    manager = task.get_variable_manager()
    raw = manager.get_vars(play=task.get_play(), task=task, host=manager._inventory.get_host(host))
    return templated(task, host, raw)


def templated(task: Any, host: str, raw: Mapping[str, Any]) -> Mapping[str, Any]:
    """Evaluates each variable's template when the variable is read."""
    variables: Mapping[str, Any] = HostVarsVars(raw, task.get_loader(), host)
    return variables


def values(host: str, variables: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Leaves out the variables that are undefined or null."""
    return {name: found for name in names if name in variables and (found := _value(host, variables, name)) is not None}


def _value(host: str, variables: Mapping[str, Any], name: str) -> Any:
    try:
        return plain(variables[name])
    except AnsibleError as error:
        # Ansible's message would show a part of the value, which may be a secret.
        if name.endswith("_password") or isinstance(error, AnsibleTemplateSyntaxError):
            raise UserError(
                f"{host}: Ansible cannot evaluate {name}. Check the variables that it uses, and their vault. "
                "Put !unsafe before text that contains a { and is not Jinja."
            ) from None
        raise UserError(f"{host}: Ansible cannot evaluate {name}: {error}. Correct it in the inventory.") from error
