"""Read and validate the benchmark role's variables, for the site and for each node."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from gpufleet.admin.bench.inventory import settings_from
from gpufleet.bench.campaign.settings import BenchmarkSettings

from .action import plain
from .node_names import compute_nodes, translated
from .specs import role_options, validated

_SHARED = {"gpufleet_profile": {"type": "str", "default": ""}, "gpufleet_profiles": {"type": "dict", "default": {}}}


def read_variables(
    variables: Mapping[str, Any], template: Callable[[Any], Any]
) -> tuple[dict[str, Any], BenchmarkSettings]:
    """The site's variables, and the settings that they and the nodes' variables add up to."""
    options = {**role_options("benchmark"), **_SHARED}

    def checked(host: str, source: Mapping[str, Any]) -> dict[str, Any]:
        given = plain({name: template(source[name]) for name in options if name in source})
        return validated(options, given, f"Correct the variables of {host}")

    names = compute_nodes(variables)
    site = checked(variables["inventory_hostname"], variables)
    hosts = {name: checked(host, variables["hostvars"][host]) for host, name in names.items()}
    return site, settings_from(site, hosts, translated(plain(variables["groups"]), names))
