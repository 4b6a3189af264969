"""Load health-check/job-signs.yml. A sign is a pattern for training or for a problem. A rule also has advice."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any

from gpufleet.common import data
from gpufleet.common.rule_errors import reading_rule
from gpufleet.jobs.log_analysis.patterns import Pattern, compiled

SIGN_KEYS = {"kind", "patterns", "unless", "after", "not_after", "context", "until", "last_resort"}

_FILE = "health-check/job-signs.yml"


class Kind(Enum):
    """job-log.yml and job-signs.yml describe each. If two signs match one line, the kind listed first counts."""

    ECHO = "echo"
    DEATH = "death"
    STOP = "stop"
    ERROR = "error"
    WARNING = "warning"
    COMPLAINT = "complaint"
    PROGRESS = "progress"
    LOSS = "loss"
    ACTIVITY = "activity"
    HARMLESS = "harmless"
    VAGUE = "vague"


@dataclass(frozen=True, eq=False)
class Sign:
    name: str
    kind: Kind
    patterns: tuple[Pattern, ...]
    unless: re.Pattern[str] | None
    after: re.Pattern[str] | None
    not_after: re.Pattern[str] | None
    context: re.Pattern[str] | None
    until: Kind | None
    last_resort: bool


@cache
def load_signs() -> dict[Kind, list[Sign]]:
    signs: dict[Kind, list[Sign]] = {kind: [] for kind in Kind}
    for name, entry in data.load(_FILE).items():
        with reading_rule(_FILE, name, entry):
            sign = read_sign(name, entry, {*SIGN_KEYS, "summary"} - {"last_resort"}, set(Kind) - {Kind.WARNING})
        signs[sign.kind].append(sign)
    return signs


def read_sign(name: str, entry: Mapping[str, Any], keys: Collection[str], kinds: Collection[Kind]) -> Sign:
    if unknown_keys := sorted(key for key in entry if key not in keys):
        raise ValueError(f"{unknown_keys[0]!r} is not a key")
    if not isinstance(entry["patterns"], list) or not entry["patterns"]:
        raise TypeError("patterns must be a list of one or more")
    conditions = ("unless", "after", "not_after", "context")
    return Sign(
        name=name,
        kind=_kind("kind", entry.get("kind", "error"), kinds),
        patterns=tuple(map(Pattern, entry["patterns"])),
        until=_kind("until", entry["until"], (Kind.PROGRESS, Kind.LOSS)) if entry.get("until") else None,
        last_resort=bool(entry.get("last_resort")),
        **{key: compiled(entry[key]) if entry.get(key) else None for key in conditions},
    )


def _kind(key: str, value: Any, kinds: Collection[Kind]) -> Kind:
    names = sorted(kind.value for kind in kinds)
    if value not in names:
        raise ValueError(f"{key} is {value!r}, but must be one of {', '.join(names)}")
    return Kind(value)
