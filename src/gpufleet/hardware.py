"""Read the hardware profiles, in which the inventory says what a node should have."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from gpufleet.common import data
from gpufleet.errors import UserError

# MemTotal varies with the kernel and its crashkernel area. One missing DIMM out of 32 is 3%.
MEMORY_TOLERANCE = 0.02

_PROFILES_FILE = "health-check/profiles.yml"
_WANTED = {int: "a whole number, 0 or more", float: "a number, 0 or more", bool: "true or false", str: "text"}
_TOO_LARGE = 10**12


@dataclass(frozen=True)
class Hardware:
    """0, false and empty mean that the profile does not say, except that `gpus: 0` is a node without GPUs."""

    sockets: int = 0
    cores_per_socket: int = 0
    threads_per_core: int = 1
    memory_mb: int = 0  # MemTotal, as `free -m` prints it
    gpus: int = 0
    gpu_type: str = ""  # the type in Slurm's --gres=gpu:TYPE:N
    pcie_width: int = 0
    gpu_power_limit_w: int = 0  # the power limit that the site has set
    nvlinks: int = 0  # per GPU
    fabric_manager: bool = False
    ports: int = 0  # InfiniBand or RoCE ports that are in use
    port_rate_gbps: int = 0
    link_layer: str = ""  # of those ports: InfiniBand, or Ethernet for RoCE

    @property
    def cpus(self) -> int:
        return self.sockets * self.cores_per_socket * self.threads_per_core

    @property
    def least_memory_mb(self) -> float:
        return self.memory_mb * (1 - MEMORY_TOLERANCE)


@dataclass(frozen=True)
class Power:
    """The power that one node draws, and the time to switch it on or off. The defaults are from published studies."""

    computing_watts: float = 190.0
    idle_watts: float = 190.0
    asleep_watts: float = 9.0
    boot_watts: float = 190.0
    shutdown_watts: float = 9.0
    boot_seconds: float = 1800.0
    shutdown_seconds: float = 2700.0


_POWER_DEFAULTS = asdict(Power())


def known_profiles(site_profiles: Mapping[str, Any]) -> dict[str, Hardware]:
    """The shipped profiles, merged key by key with those of the same name in `gpufleet_profiles`."""
    return {
        name: Hardware(**{key: value for key, value in profile.items() if key not in _POWER_DEFAULTS})
        for name, profile in _merged(site_profiles).items()
    }


def stated_power(name: str, site_profiles: Mapping[str, Any]) -> dict[str, float]:
    """The keys of `Power` that a profile has. They are not in `Hardware`, so editing them changes no node."""
    return {key: value for key, value in _merged(site_profiles)[name].items() if key in _POWER_DEFAULTS}


def profile_named(name: str, profiles: Mapping[str, Hardware], host: str) -> Hardware:
    if name not in profiles:
        raise UserError(
            f"{host}: gpufleet_profile is {name!r}, which does not exist. "
            f"Use one of {', '.join(sorted(profiles))}, or add it to gpufleet_profiles."
        )
    return profiles[name]


def _merged(site_profiles: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    if not isinstance(site_profiles, Mapping):
        raise UserError(f"gpufleet_profiles must map names to profiles, as {_PROFILES_FILE} does.")
    shipped = data.load(_PROFILES_FILE)
    return {
        name: {**_checked(name, shipped.get(name, {})), **_checked(name, site_profiles.get(name, {}))}
        for name in {**shipped, **site_profiles}
    }


def _checked(name: str, profile: Any) -> Mapping[str, Any]:
    if not isinstance(profile, Mapping):
        raise UserError(f"Hardware profile {name}: must be a mapping, like those in {_PROFILES_FILE}.")
    defaults = {**asdict(Hardware()), **_POWER_DEFAULTS}
    for key, value in profile.items():
        if key not in defaults:
            from difflib import get_close_matches

            choices = get_close_matches(str(key), defaults, n=1) or list(defaults)
            raise UserError(f"Hardware profile {name}: unknown key {key!r}. Use {', '.join(choices)}.")
        kind = type(defaults[key])
        is_of_kind = type(value) is kind or (kind is float and type(value) is int)
        if not is_of_kind or (kind in (int, float) and not 0 <= value < _TOO_LARGE):
            raise UserError(f"Hardware profile {name}: {key} is {value!r}. Make it {_WANTED[kind]}.")
    return profile
