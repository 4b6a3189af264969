"""Provide the helpers that all monitoring services' files share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from gpufleet.common.changes import MARK
from gpufleet.errors import UserError
from gpufleet.monitoring import passwords
from gpufleet.monitoring.service import File

NOTICE = f"{MARK} from the inventory. The next run undoes any edit made here."

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_yaml(document: Any) -> str:
    return f"{NOTICE}\n" + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def seconds(settings: Mapping[str, Any], name: str) -> int:
    duration = settings[name]
    if not (match := re.fullmatch(r"([1-9][0-9]*)([smhdwy])", str(duration))):
        raise UserError(f"{name} is {duration!r}. Give a whole number above 0 and one unit, like 30s, 5m, 2h or 90d.")
    return int(match[1]) * _UNITS_S[match[2]]


def checked_port(value: Any, name: str) -> int:
    if not str(value).isdecimal() or not 0 < int(value) < 2**16:
        raise UserError(f"{name} is {value!r}. Give a TCP port, from 1 to 65535.")
    return int(value)


def loopback(settings: Mapping[str, Any], port: str) -> str:
    return f"127.0.0.1:{checked_port(settings[port], port)}"


def flags_file(unit: str, flags: Iterable[str], check: Sequence[str], keeps: str = "") -> File:
    return File(f"/etc/default/{unit}", f'{NOTICE}\nARGS="{" ".join(flags)}"\n', check, keeps=keeps)


def web_config(service: str, password_hash: str) -> File:
    """The hash of a long random password is no secret, so the file does not need the service's group."""
    return File(passwords.web_config_of(service), as_yaml({"basic_auth_users": {passwords.USER: password_hash}}))


def secret_file(path: str, group: str, copy_of: str = "") -> File:
    return File(path, None, group=group, is_secret=True, mark="", copy_of=copy_of)
