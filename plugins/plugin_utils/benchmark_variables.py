"""Read and validate the benchmark role's variables, for the site and for each node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpufleet.admin.bench.inventory import acceptance_from, settings_from
from gpufleet.bench.acceptance.settings import AcceptanceSettings
from gpufleet.bench.campaign.settings import BenchmarkSettings

from .node_names import compute_nodes, translated
from .specs import role_options, validated
from .variables import Template, plain, values

_SHARED = {"gpufleet_profile": {"type": "str", "default": ""}, "gpufleet_profiles": {"type": "dict", "default": {}}}


def read_variables(variables: Mapping[str, Any], template: Template) -> tuple[dict[str, Any], BenchmarkSettings]:
    """The site's variables, and the settings that they and the nodes' variables add up to."""
    site, hosts, groups = _read(variables, template)
    return site, settings_from(site, hosts, groups)


def read_acceptance_variables(variables: Mapping[str, Any], template: Template) -> AcceptanceSettings:
    return acceptance_from(*_read(variables, template))


def _read(variables: Mapping[str, Any], template: Template) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The site's variables, those of each node, and the groups."""
    options = {**role_options("benchmark"), **_SHARED}

    def checked(source: Mapping[str, Any]) -> dict[str, Any]:
        where = f"Correct the variables of {source['inventory_hostname']}"
        return validated(options, values(source, options, template), where)

    names, site = compute_nodes(variables), checked(variables)
    hosts = {name: checked(variables["hostvars"][host]) for host, name in names.items()}
    return site, hosts, translated(plain(variables["groups"]), names)
