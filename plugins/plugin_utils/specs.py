"""Read the specs of gpufleet's variables and tasks, and validate values against them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from gpufleet.admin import shipped
from gpufleet.admin.inventory.written import LOADER
from gpufleet.errors import UserError


def role_options(role: str) -> dict[str, Any]:
    return _options_in(shipped.root() / "roles" / role / "meta/argument_specs.yml")


@cache
def all_options() -> dict[str, Any]:
    """Every variable that a site may set: those of the roles and those of the playbooks."""
    files = [*sorted(shipped.root().glob("roles/*/meta/argument_specs.yml")), shipped.root() / "meta/variables.yml"]
    return {name: option for file in files for name, option in _options_in(file).items()}


@cache
def _options_in(file: Path) -> dict[str, Any]:
    entry_points = yaml.load(file.read_text(encoding="utf-8"), LOADER)["argument_specs"]
    return {name: option for entry in entry_points.values() for name, option in (entry.get("options") or {}).items()}


def validated(
    options: Mapping[str, Any], values: Mapping[str, Any], where: str, required_if: Sequence[Any] = ()
) -> dict[str, Any]:
    """Convert the values to their declared types, and add the defaults. Null is the same as not set.

    An option with no value and no default comes back as None. `where` begins the error message.
    """
    given = {name: value for name, value in values.items() if value is not None}
    for name in options:
        if given.get(name) == "" and options[name].get("type") == "list":  # Ansible would make it [""]
            given[name] = []
    result = ArgumentSpecValidator(options, required_if=required_if).validate(given)
    if result.error_messages:
        raise UserError("\n".join(f"{where}: {message}" for message in result.error_messages))
    return dict(result.validated_parameters)


def task_module(task: str) -> ModuleType:
    """The file in plugins/modules/ that documents a task, such as gpufleet.cluster.users."""
    return import_module(f"..modules.{task.rpartition('.')[2]}", __package__)


@cache
def task_options(task: str) -> dict[str, Any]:
    """Ansible's documentation and its validator have different words for the options of an option."""
    text = task_module(task).DOCUMENTATION.replace(" suboptions:", " options:")
    return dict(yaml.load(text, LOADER).get("options", {}))


def validated_arguments(task: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Validate a task's arguments against its DOCUMENTATION. An option with no value and no default is left out."""
    module = task_module(task)
    options = task_options(task)
    if unknown := sorted(arguments.keys() - options.keys()):
        raise UserError(f"{task} has no option {', '.join(unknown)}. Its options are: {', '.join(options) or 'none'}.")
    values = validated(options, arguments, task, getattr(module, "REQUIRED_IF", ()))
    return {name: value for name, value in values.items() if value is not None or "default" in options[name]}
