"""Read --profile and --profiles, for the commands that run on the admin's machine without an inventory."""

from __future__ import annotations

from collections.abc import Mapping

from gpufleet.admin.yaml_files import read_yaml
from gpufleet.errors import UserError
from gpufleet.hardware import Hardware, known_profiles, stated_power


def chosen_profile(name: str | None, variables_file: str | None) -> tuple[Hardware, Mapping[str, float]]:
    """Return the profile's hardware, and the power figures that it states. Without a name, both are empty."""
    if name is None:
        if variables_file:
            raise UserError(f"{variables_file}: name one of its profiles with --profile.")
        return Hardware(), {}
    variables = read_yaml(variables_file) if variables_file else {"gpufleet_profiles": {}}
    if not isinstance(variables, dict) or "gpufleet_profiles" not in variables:
        raise UserError(f"{variables_file}: does not set gpufleet_profiles. Name the inventory's file that does.")
    profiles = known_profiles(variables["gpufleet_profiles"])
    if name not in profiles:
        raise UserError(
            f"There is no profile {name!r}. Use one of {', '.join(sorted(profiles))}, "
            "or name the inventory's file that has it with --profiles."
        )
    return profiles[name], stated_power(name, variables["gpufleet_profiles"])
