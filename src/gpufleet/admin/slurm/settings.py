"""Validate the inventory's settings for Slurm's files, and merge them into gpufleet's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9]*")
INCLUDE = "include"

# A value has one line for each time that its key is to be written.
SlurmSettings = Mapping[str, "str | None"]


def checked_settings(settings: Any, variable: str, reserved: Mapping[str, str]) -> dict[str, str | None]:
    """Returns each value as Slurm's files have it. `reserved` maps a key to the variable that sets it."""
    if not isinstance(settings, Mapping):
        raise UserError(f"{variable} is {settings!r}. Make it a mapping of Slurm's keys to their values.")
    seen = set()
    for key in map(str, settings):
        if not _KEY.fullmatch(key):
            raise UserError(f"{variable}: {key!r} is not a Slurm key. Write it as `man slurm.conf` does.")
        if key.lower() in reserved:
            raise UserError(f"{variable}: {key} comes from {reserved[key.lower()]}. Set it there.")
        if key.lower() in seen:
            raise UserError(f"{variable}: {key} is there twice, because Slurm ignores case. Remove one.")
        seen.add(key.lower())
    return {key: _lines(key.lower(), value, f"{variable}: {key}") for key, value in settings.items()}


def checked_pairs(settings: Any, variable: str, reserved: Mapping[str, str]) -> dict[str, str | None]:
    """The same for keys that share one line, such as a node's."""
    checked = checked_settings(settings, variable, reserved)
    for key in checked:
        if key.lower() in (INCLUDE, *keys.REPEATED, *keys.RECORDS):
            raise UserError(f"{variable}: {key} needs a line of its own. Move it to slurm_settings.")
    return checked


def _lines(key: str, value: Any, where: str) -> str | None:
    if value is None:
        return None
    if key in keys.RECORDS:
        return "\n".join(_records(value, where)) or None
    if key != INCLUDE and key not in keys.REPEATED:
        return _formatted(value, where)
    items = [_formatted(item, where) for item in (value if isinstance(value, list) else [value])]
    if key == INCLUDE and any(set(item) & set(" *") for item in items):
        raise UserError(f"{where} is {value!r}. Slurm accepts neither a space nor a * there. List each file.")
    return "\n".join(items) or None


def _records(value: Any, where: str) -> Iterator[str]:
    if not isinstance(value, Mapping):
        yield _formatted(value, where)
        return
    for name, pairs in value.items():
        own = checked_pairs({} if pairs is None else pairs, f"{where}: {name}", {})
        yield " ".join([_formatted(name, where), *merged({}, own)])


def _formatted(value: Any, where: str) -> str:
    if isinstance(value, bool):
        return "YES" if value else "NO"
    items = value if isinstance(value, list) else [value]
    text = ",".join(map(str, items))
    plain = all(isinstance(item, (str, int, float)) for item in items)
    if not (plain and is_writable(text)):
        shown = "(hidden)" if keys.is_secret(where, text) else repr(value)
        raise UserError(
            f"{where} is {shown}. Make it a number, a list, or one line without quotes or backslashes; "
            "null removes the key."
        )
    text = text.replace("#", r"\#")
    return f'"{text}"' if " " in text else text


def is_writable(text: str) -> bool:
    return bool(text) and text.isprintable() and '"' not in text and "\\" not in text


def merged(ours: Mapping[str, Any], overrides: SlurmSettings) -> list[str]:
    """Key=value pairs. An override replaces our key whatever its case, and None leaves the key out."""
    pairs = {key.lower(): (key, value) for key, value in (*ours.items(), *overrides.items())}
    return [
        f"Include {item}" if key.lower() == INCLUDE else f"{key}={item}"
        for key, value in pairs.values()
        if value is not None
        for item in str(value).split("\n")
    ]
