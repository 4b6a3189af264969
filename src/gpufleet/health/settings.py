"""Read and validate the settings of the checks. Each field is the inventory variable `health_<field>`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from gpufleet.common.structured import read_json
from gpufleet.errors import UserError
from gpufleet.hardware import Hardware

SETTINGS_FILE = Path("/etc/gpufleet/health.json")

_VERSION = 1
_PATHS = ("kernel_log", "sysfs", "procfs", "state_dir", "mounts", "disks", "site_checks")
_RANGES = {
    "disk_warn_percent": (1, 100),
    "disk_fail_percent": (1, 100),
    "dcgm_level": (0, 4),
    "dcgm_interval_s": (0, 10**8),
    "roce_mtu": (0, 65535),
    "roce_priority": (0, 7),
}
_USUAL_RANGE = (1, 10**6)


@dataclass(frozen=True)
class HealthSettings:
    hardware: Hardware | None = None
    skip: tuple[str, ...] = ()
    timeout_s: int = 30
    log_warning_hours: int = 24
    driver_version: str = ""
    ports: tuple[str, ...] = ()
    port_errors_per_hour: int = 120
    roce_mtu: int = 0
    roce_priority: int = 0
    mounts: tuple[str, ...] | None = None  # None: those that site.yml has set up, from installed.py
    disks: tuple[str, ...] = ("/",)
    disk_warn_percent: int = 90
    disk_fail_percent: int = 99
    clock_offset_s: int = 60
    services: tuple[str, ...] | None = None  # None: the same
    site_checks: tuple[str, ...] = ()
    dcgm_level: int = 0
    dcgm_interval_s: int = 3600
    dcgm_timeout_s: int = 900
    kernel_log: str = "/dev/kmsg"
    sysfs: str = "/sys"
    procfs: str = "/proc"
    state_dir: str = "/var/lib/gpufleet/health"

    @classmethod
    def from_variables(cls, variables: Mapping[str, Any], hardware: Hardware | None) -> HealthSettings:
        given = {name: variables[variable] for variable, name in VARIABLES.items() if variable in variables}
        return cls(hardware, **{name: _checked(name, value) for name, value in given.items()})

    def to_json(self) -> dict[str, Any]:
        stated = {name: value for name, value in asdict(self).items() if value is not None or name == "hardware"}
        return {"version": _VERSION, **stated}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> HealthSettings:
        if "version" not in document:
            raise UserError(f'it needs "version": {_VERSION}.')
        if document["version"] != _VERSION:
            raise UserError(f"its version is {document['version']!r}, and this gpufleet reads {_VERSION}.")
        keys = [field.name for field in fields(cls)]
        if wrong := [key for key in document if key not in ("version", *keys)]:
            from difflib import get_close_matches

            choices = get_close_matches(wrong[0].removeprefix("health_"), keys, n=1) or keys
            raise UserError(f"{wrong[0]!r} is not a key. Use {', '.join(choices)}.")
        hardware = Hardware(**document["hardware"]) if document.get("hardware") else None
        return cls.from_variables({f"health_{name}": value for name, value in document.items()}, hardware)

    @classmethod
    def load(cls, path: Path = SETTINGS_FILE) -> HealthSettings:
        fix = "Run playbooks/site.yml to write it."
        try:
            return cls.from_json(read_json(path))
        except UserError as error:
            raise UserError(f"{path}: {str(error).removeprefix(f'{path}: ')} {fix}") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(f"{path}: is damaged ({error}). {fix}") from error


VARIABLES = {f"health_{field.name}": field.name for field in fields(HealthSettings) if field.name != "hardware"}


def _checked(name: str, value: Any) -> Any:
    default = getattr(HealthSettings, name)
    if isinstance(default, int):
        low, high = _RANGES.get(name, _USUAL_RANGE)
        if not (str(value).isdecimal() and low <= int(value) <= high):  # -e and INI files give numbers as text
            raise _wrong(name, value, f"a whole number from {low} to {high}")
        return int(value)
    is_list = default is None or isinstance(default, tuple)
    items = value if is_list else [value]
    if not isinstance(items, (list, tuple)) or not all(isinstance(item, str) for item in items):
        raise _wrong(name, value, "a list of strings, like [a, b]" if is_list else "a string, in quotes")
    for item in items:
        if name in _PATHS and not item.startswith("/"):
            raise _wrong(name, item, "an absolute path")
    return tuple(items) if is_list else value


def _wrong(name: str, value: Any, wanted: str) -> UserError:
    return UserError(f"health_{name} holds {value!r}. Make it {wanted}.")
