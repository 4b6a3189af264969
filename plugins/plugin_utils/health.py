"""Read a host's health settings from its variables."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from gpufleet.hardware import Hardware, known_profiles, profile_named
from gpufleet.health.installed import Installed
from gpufleet.health.settings import VARIABLES, HealthSettings

from .run_cache import built_once
from .specs import role_options
from .variables import plain


def settings_of(variables: Mapping[str, Any], templar: Any, with_profile: bool = True) -> tuple[str, HealthSettings]:
    """The name of the host's profile, which is empty if it has none, and its settings."""
    names = ("gpufleet_profile", "gpufleet_profiles", *VARIABLES)
    values = {name: plain(templar.template(variables[name])) for name in names if name in variables}
    profile, hardware = str(values.get("gpufleet_profile") or ""), None
    if profile and with_profile:
        profiles = _profiles_with(values.get("gpufleet_profiles") or {})
        hardware = profile_named(profile, profiles, variables["inventory_hostname"])
    return profile, HealthSettings.from_variables(values, hardware)


def _profiles_with(site_profiles: Any) -> dict[str, Hardware]:
    """Most hosts have the same, so the shipped ones are read and merged with them once."""
    name = f"profiles-{hashlib.sha256(json.dumps(site_profiles).encode()).hexdigest()}"
    file = built_once(name, lambda: json.dumps(known_profiles(site_profiles), default=vars).encode())
    return {profile: Hardware(**keys) for profile, keys in json.loads(file.read_bytes()).items()}


def installed_on(variables: Mapping[str, Any], templar: Any) -> Installed:
    """The role base runs in another play, so its defaults are not among the variables."""
    default = role_options("base")["base_shared_mounts"]["default"]
    shares = plain(templar.template(variables.get("base_shared_mounts", default)))
    return Installed.on(variables["group_names"], shares)
