"""Read Slurm's numbers and times, and normalise values, so that two that mean the same to Slurm are equal."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable

from gpufleet.common.hostlist import expand, fold
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys

_YES = ("YES", "UP", "TRUE", "1")
_LOG_LEVELS = ("quiet", "fatal", "error", "info", "verbose", "debug", "debug2", "debug3", "debug4", "debug5")
_NUMBER = re.compile(r"(0|[1-9][0-9]*)(?:\.0*)?")  # Slurm reads 010 as 8
_IN_C = re.compile(r"[1-9][0-9]{0,18}|0[0-7]{0,18}|0x[0-9a-f]{1,16}", re.IGNORECASE)
_ANY_CASE = ("allowaccounts", "allowqos", "denyaccounts", "denyqos")
_ALWAYS_TRACKED = frozenset(("cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"))
# A flag that turns others on, by key.
_IMPLIED = {
    "accountingstorageenforce": {
        "1": "associations",
        "2": "associations,limits",
        "all": "associations,limits,qos,safe,wckeys",
        "limits": "associations",
        "nojobs": "nosteps",
        "qos": "associations",
        "safe": "associations,limits",
        "wckeys": "associations",
    },
    "prologflags": {"contain": "alloc", "nohold": "alloc", "x11": "alloc,contain"},
}
_SYNONYMS = {
    "accountingstorageenforce": {"0": "", "1": "", "2": "", "all": "", "none": ""},
    "autodetect": {"off": ""},
    "enforcepartlimits": {"yes": "any", "up": "any", "true": "any", "1": "any", "false": "no", "0": "no"},
    "oversubscribe": {"yes": "yes:4", "force": "force:4"},
    "privatedata": {"account": "accounts", "job": "jobs", "node": "nodes", "user": "users", "none": ""},
}
_TIME = re.compile(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})")


@functools.lru_cache(maxsize=2**16)
def normal(key: str, value: str) -> str:
    """`key` is in lower case. Empty is the same as leaving out a key that has no default."""
    if key in keys.YES_OR_NO:
        return "YES" if value.upper() in _YES else ""
    if key in keys.FLAGS:
        return _flags(key, value)
    if key in keys.PLUGINS:
        return _plugins(key, value)
    if value.upper() in ("INFINITE", "UNLIMITED", "-1") or (key, value.upper()) == ("suspendtime", "NONE"):
        return "UNLIMITED"
    if key in keys.NAMES or key in keys.HOST_LISTS:
        return "ALL" if value.upper() == "ALL" else _names(key, value)
    if key in keys.TIMES:
        return _time(value)
    if key in keys.LOG_LEVELS:
        return _LOG_LEVELS[min(int(value), len(_LOG_LEVELS) - 1)] if value.isdecimal() else value.lower()
    return _text(key, value)


def _text(key: str, value: str) -> str:
    if number := _NUMBER.fullmatch(value):
        return number[1]
    if value.startswith("/"):
        return re.sub("^/run/", "/var/run/", value.rstrip("/") or "/")
    return value.lower() if key in ("clustername", "qos") else value


@functools.lru_cache(maxsize=4096)
def whole_number(value: str) -> int | None:
    """Reads a number as C does, where 010 is 8. Returns None for any other text."""
    if not _IN_C.fullmatch(value):
        return None
    return int(value, 16 if "x" in value.lower() else 8 if value.startswith("0") else 10)


def minutes_of(time: str) -> float:
    """Seconds count as a whole minute, as in Slurm. Any word, such as UNLIMITED, is no limit."""
    found = _TIME.fullmatch(time)
    if not found:
        return math.inf
    days, parts = found[1], [int(part) for part in found[2].split(":")]
    # Hours come first only after days, or if there are three parts.
    hours, minutes, seconds = [*([] if days or len(parts) == 3 else [0]), *parts, 0, 0][:3]
    return (int(days or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


def _joined(items: Iterable[str]) -> str:
    return ",".join(sorted(set(items) - {""}))


def _flags(key: str, value: str) -> str:
    flags: set[str] = set()
    for item in value.split(","):
        name, sign, setting = item.strip().partition("=")
        name = name.lower()
        flags.add(_SYNONYMS.get(key, {}).get(name, name) + sign + setting)
        flags.update(_IMPLIED.get(key, {}).get(name, "").split(","))
    return _joined(flags - _ALWAYS_TRACKED if key == "accountingstoragetres" else flags)


def _plugins(key: str, value: str) -> str:
    names = [name.strip().lower() for name in value.split(",")]
    if key == "taskplugin":
        names = [f"task/{name.removeprefix('task/')}" for name in names]
    # With these two, "none" turns off what is on by default.
    if key in ("authtype", "credtype"):
        return _joined(names)
    no_plugin = ("none", "topology/default", "topology/flat", *(["openmpi"] if key == "mpidefault" else []))
    return _joined(name for name in names if name not in no_plugin and not name.endswith("/none"))


def _names(key: str, value: str) -> str:
    if key in keys.HOST_LISTS:
        try:
            return fold(expand(value))
        except UserError:
            return value
    names = [name.strip() for name in (value.lower() if key in _ANY_CASE else value).split(",")]
    if key == "gres":  # a count of 1 may be left out
        names = [name if re.search(r":[0-9]+[KMGTP]?$", name, re.IGNORECASE) else f"{name}:1" for name in names if name]
    return _joined(names)


def _time(value: str) -> str:
    minutes = minutes_of(value)
    if math.isinf(minutes):
        return value.upper()
    days, rest = divmod(int(minutes), 24 * 60)
    return f"{f'{days}-' if days else ''}{rest // 60:02}:{rest % 60:02}:00"
