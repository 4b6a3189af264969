"""The benchmark role's variables, for the site and for each node, checked and typed as the role describes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from gpufleet.admin.bench.inventory import settings_from
from gpufleet.bench.campaign.settings import Settings
from gpufleet.common import data
from gpufleet.errors import UserError

from .action import plain
from .node_names import compute_nodes, translated

_SHARED = {"gpufleet_profile": {"type": "str", "default": ""}, "gpufleet_profiles": {"type": "dict", "default": {}}}


def read_variables(variables: Mapping[str, Any], template: Callable[[Any], Any]) -> tuple[dict[str, Any], Settings]:
    """The site's variables, and the settings that they and the nodes' variables add up to."""
    options = {**data.load("roles/benchmark/meta/argument_specs.yml")["argument_specs"]["main"]["options"], **_SHARED}

    def checked(host: str, source: Mapping[str, Any]) -> dict[str, Any]:
        given = plain({name: template(source[name]) for name in options if name in source})
        result = ArgumentSpecValidator(options).validate(
            {name: given[name] for name in given if given[name] is not None}
        )
        if result.error_messages:
            raise UserError(f"{host}: {result.error_messages[0]}. See roles/benchmark/meta/argument_specs.yml.")
        return dict(result.validated_parameters)

    names = compute_nodes(variables)
    site = checked(variables["inventory_hostname"], variables)
    hosts = {name: checked(host, variables["hostvars"][host]) for host, name in names.items()}
    return site, settings_from(site, hosts, translated(plain(variables["groups"]), names))
