"""Load the rules for a job's log, which admins edit in health-check/job-log.yml."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from gpufleet.common import data
from gpufleet.common.rule_errors import reading_rule
from gpufleet.findings import Action, Status
from gpufleet.jobs.log_analysis.signs import SIGN_KEYS, Kind, Sign, read_sign

_FILE = "health-check/job-log.yml"
_FLAGS = ("symptom", "needs_gpus", "needs_idle", "needs_all_ranks")
_KEYS = {*SIGN_KEYS, "summary", "change", "check", "action", "instead_of", *_FLAGS}
_KINDS = (Kind.ERROR, Kind.WARNING, Kind.ECHO, Kind.STOP)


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
    entries = data.load(_FILE)
    rules = {}
    for name, entry in entries.items():
        with reading_rule(_FILE, name, entry):
            rules[name] = _rule(name, entry)
    return rules


def _rule(name: str, entry: Mapping[str, Any]) -> LogRule:
    sign = read_sign(name, entry, _KEYS, _KINDS)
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
