"""Read --profile and --profiles, for the commands that run on the admin's machine without an inventory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gpufleet.admin.yaml_files import read_yaml
from gpufleet.errors import UserError
from gpufleet.hardware import Hardware, known_profiles, stated_power


class Profile(NamedTuple):
    hardware: Hardware
    power: Mapping[str, float]


def chosen_profile(name: str | None, variables_file: str | None) -> Profile | None:
    if name is None:
        if variables_file:
            raise UserError(f"{variables_file}: name one of its profiles with --profile.")
        return None
    variables = read_yaml(variables_file) if variables_file else {"gpufleet_profiles": {}}
    if not isinstance(variables, dict) or "gpufleet_profiles" not in variables:
        raise UserError(f"{variables_file}: does not set gpufleet_profiles. Name the inventory's file that does.")
    profiles = known_profiles(variables["gpufleet_profiles"])
    if name not in profiles:
        raise UserError(
            f"There is no profile {name!r}. Use one of {', '.join(sorted(profiles))}, "
            "or name the inventory's file that has it with --profiles."
        )
    return Profile(profiles[name], stated_power(name, variables["gpufleet_profiles"]))
