"""A site's settings for Slurm's files: check them, and write them over ours."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from gpufleet.errors import UserError

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9]*")


def checked_settings(settings: Any, variable: str, reserved: Mapping[str, str]) -> dict[str, str | None]:
    """A site's mapping with Slurm's spelling of each value. `reserved` names the variable that owns a key."""
    if not isinstance(settings, Mapping):
        raise UserError(f"{variable} is {settings!r}. Make it a mapping of Slurm's keys to their values.")
    seen = set()
    for key in map(str, settings):
        if not _KEY.fullmatch(key):
            raise UserError(f"{variable}: {key!r} is not a key of Slurm's. Write it as `man slurm.conf` does.")
        if key.lower() in reserved:
            raise UserError(f"{variable}: {key} comes from {reserved[key.lower()]}. Set it there.")
        if key.lower() in seen:
            raise UserError(f"{variable}: {key} is there twice, as Slurm ignores case. Remove one.")
        seen.add(key.lower())
    return {key: None if value is None else _spelt(value, f"{variable}: {key}") for key, value in settings.items()}


def _spelt(value: Any, where: str) -> str:
    if isinstance(value, bool):
        return "YES" if value else "NO"
    items = value if isinstance(value, list) else [value]
    text = ",".join(map(str, items))
    plain = all(isinstance(item, (str, int, float)) for item in items)
    if not (plain and text and text.isprintable()) or set(text) & set('"\\'):
        raise UserError(
            f"{where} is {value!r}. Make it a number, a list, or one line without quotes or backslashes; "
            "null removes the key."
        )
    text = text.replace("#", r"\#")
    return f'"{text}"' if " " in text else text


def merged(ours: Mapping[str, Any], overrides: Mapping[str, str | None]) -> list[str]:
    """Key=value pairs. An override replaces our key whatever its case, and None leaves the key out."""
    pairs = {key.lower(): (key, value) for key, value in (*ours.items(), *overrides.items())}
    return [f"{key}={value}" for key, value in pairs.values() if value is not None]
