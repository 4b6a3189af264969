"""Load what to look for in a job's log, from two files that admins edit.

A sign, in job-signs.yml, is a pattern for training or for a problem. A rule, in job-log.yml, is a sign with advice.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any

from gpufleet.common import data
from gpufleet.common.rule_errors import reading_rule
from gpufleet.findings import Action, Status
from gpufleet.jobs.log_analysis.line_block import Pattern, compiled

_SIGNS_FILE = "health-check/job-signs.yml"
_RULES_FILE = "health-check/job-log.yml"
_SIGN_KEYS = {"kind", "patterns", "unless", "after", "not_after", "context", "until", "last_resort"}
_FLAGS = ("symptom", "needs_gpus", "needs_idle", "needs_all_ranks")
_RULE_KEYS = {*_SIGN_KEYS, "summary", "change", "check", "action", "instead_of", *_FLAGS}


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


_RULE_KINDS = (Kind.ERROR, Kind.WARNING, Kind.ECHO, Kind.STOP)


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
    for name, entry in data.load(_SIGNS_FILE).items():
        with reading_rule(_SIGNS_FILE, name, entry):
            sign = _read_sign(name, entry, {*_SIGN_KEYS, "summary"} - {"last_resort"}, set(Kind) - {Kind.WARNING})
        signs[sign.kind].append(sign)
    return signs


def _read_sign(name: str, entry: Mapping[str, Any], keys: Collection[str], kinds: Collection[Kind]) -> Sign:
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


@dataclass(frozen=True, eq=False)
class LogRule:
    name: str
    check: str
    sign: Sign
    summary: str
    change: str
    action: Action
    instead_of: tuple[str, ...]
    symptom: bool
    needs_gpus: bool
    needs_idle: bool
    needs_all_ranks: bool

    @property
    def status(self) -> Status:
        return Status.FAIL if self.action.weight >= Action.RESET_GPU.weight else Status.WARN


@cache
def load_log_rules() -> dict[str, LogRule]:
    rules = {}
    for name, entry in data.load(_RULES_FILE).items():
        with reading_rule(_RULES_FILE, name, entry):
            rules[name] = _rule(name, entry)
    return rules


def _rule(name: str, entry: Mapping[str, Any]) -> LogRule:
    sign = _read_sign(name, entry, _RULE_KEYS, _RULE_KINDS)
    flags = {key: entry.get(key, False) for key in _FLAGS}
    if wrong := [key for key, value in flags.items() if not isinstance(value, bool)]:
        raise TypeError(f"{wrong[0]} must be true or false")
    rule = LogRule(
        name=name,
        check=str(entry.get("check", name)),
        sign=sign,
        summary=entry["summary"],
        change=entry["change"],
        action=Action(entry.get("action", "fix-job")),
        instead_of=_names(entry.get("instead_of") or []),
        **flags,
    )
    regexes = [pattern.regex for pattern in sign.patterns] + ([sign.context] if sign.context else [])
    groups = {group: "" for regex in regexes for group in ("where", *regex.groupindex)}
    for words in (rule.summary, rule.change):
        words.format(**groups)  # report a wrong group name now, and not when a job fails
    return rule


def _names(value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError("instead_of must be a name or a list of names")
    return tuple(names)
