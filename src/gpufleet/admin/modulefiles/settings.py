"""Validate the role's variables against its argument spec, and select libraries by the run's tags."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from gpufleet.admin import shipped
from gpufleet.admin.inventory.written import LOADER
from gpufleet.admin.modulefiles import request
from gpufleet.errors import UserError
from gpufleet.modulefiles.model import Library, Request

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


def request_for(
    host: str,
    settings: Mapping[str, Any],
    catalogue: tuple[Sequence[Library], str],
    selected: Collection[str],
    check_mode: bool = False,
) -> Request:
    """The playbook skips Ansible's own validation task, because that would cost a process for each host."""
    result = ArgumentSpecValidator(VARIABLES).validate(dict(settings))
    if result.error_messages:
        causes = "; ".join(message.rstrip(".") for message in result.error_messages)
        raise UserError(f"A setting is wrong: {causes}. See docs/reference.md.")
    return request.build(host, result.validated_parameters, catalogue, selected, check_mode)
