"""Read a host's health settings from its variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpufleet.hardware import known_profiles, profile_named
from gpufleet.health.installed import Installed
from gpufleet.health.settings import VARIABLES, HealthSettings

from .specs import role_options
from .variables import plain


def settings_of(variables: Mapping[str, Any], templar: Any, with_profile: bool = True) -> tuple[str, HealthSettings]:
    """The name of the host's profile, which is empty if it has none, and its settings."""
    names = ("gpufleet_profile", "gpufleet_profiles", *VARIABLES)
    values = {name: plain(templar.template(variables[name])) for name in names if name in variables}
    profile, hardware = str(values.get("gpufleet_profile") or ""), None
    if profile and with_profile:
        profiles = known_profiles(values.get("gpufleet_profiles") or {})
        hardware = profile_named(profile, profiles, variables["inventory_hostname"])
    return profile, HealthSettings.from_variables(values, hardware)


def installed_on(variables: Mapping[str, Any], templar: Any) -> Installed:
    """The role base runs in another play, so its defaults are not among the variables."""
    default = role_options("base")["base_shared_mounts"]["default"]
    shares = plain(templar.template(variables.get("base_shared_mounts", default)))
    return Installed.on(variables["group_names"], shares)
