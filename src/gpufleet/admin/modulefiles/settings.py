"""Validate the role's variables against its argument spec, and select libraries by the run's tags."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from gpufleet.admin import shipped
from gpufleet.admin.inventory.written import LOADER
from gpufleet.errors import UserError

_SPECS = yaml.load(shipped.path_of("roles/modulefiles/meta/argument_specs.yml").read_bytes(), LOADER)
VARIABLES: dict[str, Any] = _SPECS["argument_specs"]["main"]["options"]
# As a `str`, the number 9.10 would become "9.1". request.py refuses a number instead.
VARIABLES["modulefiles_install"]["options"]["version"]["type"] = "raw"


def select(names: Sequence[str], run_tags: Collection[str], skip_tags: Collection[str]) -> list[str]:
    """Each library's name is a tag. They are read here, so that one task and one SSH command cover all libraries."""
    chosen = [name for name in names if name in run_tags or "all" in run_tags]
    if not chosen:
        raise UserError(f"--tags {','.join(sorted(run_tags))} names no library. Use any of: {', '.join(names)}.")
    return [name for name in chosen if name not in skip_tags]


def validated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The playbook skips Ansible's own validation task, because that would cost a process for each host."""
    for name, value in settings.items():
        if value is None and VARIABLES[name]["type"] != "str":  # as when all its entries are commented out
            raise UserError(f"{name} is empty. Give it a value, or remove its line.")
    result = ArgumentSpecValidator(VARIABLES).validate(dict(settings))
    if result.error_messages:
        causes = "; ".join(message.rstrip(".") for message in result.error_messages)
        raise UserError(f"A setting is wrong: {causes}. See docs/reference.md.")
    return dict(result.validated_parameters)
