"""Choose a node's watts and switching times: from the flags, else from a hardware profile, else the defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

from gpufleet.hardware import Power

# If not given, these copy another figure. Otherwise --idle-watts 2000 would leave a computing node at 190 W.
FOLLOWS = {"computing_watts": "idle_watts", "boot_watts": "idle_watts", "shutdown_watts": "asleep_watts"}

# The recommended timeout depends on these, and so do Slurm's time limits for a boot and a shutdown.
_REQUIRED_FOR_SETTINGS = ("idle_watts", "boot_seconds", "shutdown_seconds")


class NodePower(NamedTuple):
    power: Power
    origins: dict[str, str]  # for each figure: "flag", "profile", "default" or "as idle_watts"

    @classmethod
    def resolve(cls, flags: Mapping[str, float], profile: Mapping[str, float]) -> NodePower:
        values = {**asdict(Power()), **profile, **flags}
        origins = {name: "flag" if name in flags else "profile" if name in profile else "default" for name in values}
        for name, leader in FOLLOWS.items():
            if origins[name] == "default" != origins[leader]:
                values[name], origins[name] = values[leader], f"as {leader}"
        return cls(Power(**values), origins)

    @property
    def defaults(self) -> list[str]:
        return [name for name, origin in self.origins.items() if origin == "default"]

    @property
    def unmeasured(self) -> list[str]:
        """The figures that the site must still give before the inventory's settings are printed."""
        return [name for name in _REQUIRED_FOR_SETTINGS if name in self.defaults]
