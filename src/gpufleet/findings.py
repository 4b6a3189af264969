"""A finding is one result of a check: a status, the evidence and the next step."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

JSON_SCHEMA = 1

_MAX_CHARACTERS = 400
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


class Status(Enum):
    """Listed from best to worst."""

    OK = "ok"
    WARN = "warn"
    UNKNOWN = "unknown"
    FAIL = "fail"

    @property
    def severity(self) -> int:
        return list(Status).index(self)

    @property
    def exit_code(self) -> int:
        """The exit codes of Nagios plugins."""
        return {Status.OK: 0, Status.WARN: 1, Status.FAIL: 2, Status.UNKNOWN: 3}[self]


class Action(Enum):
    """The next step, listed from the lightest to the heaviest."""

    NONE = "none"
    FIX_JOB = "fix-job"
    FIX_CONFIG = "fix-config"
    RESET_GPU = "reset-gpu"
    REBOOT = "reboot"
    REPAIR = "repair"

    @property
    def weight(self) -> int:
        return list(Action).index(self)


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    summary: str
    action: Action = Action.NONE
    evidence: tuple[str, ...] = ()
    soft: bool = False  # may go away by itself, so it drains a node only when it repeats
    logged_at: int | None = None  # seconds since the epoch, for what a live kernel log holds

    def to_json(self) -> dict[str, Any]:
        """It does not use `convert`, which every health check would then have to send to the hosts."""
        return {**vars(self), "status": self.status.value, "action": self.action.value, "evidence": list(self.evidence)}


def worst(statuses: Iterable[Status]) -> Status:
    """No statuses at all give `ok`, so a caller that could not check must pass an `unknown`."""
    return max(statuses, key=lambda status: status.severity, default=Status.OK)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.status.severity, finding.action.weight), reverse=True)


def fail(check: str, summary: str, action: Action, *evidence: str, soft: bool = False) -> Finding:
    return make_finding(check, Status.FAIL, summary, action, *evidence, soft=soft)


def warn(check: str, summary: str, action: Action, *evidence: str) -> Finding:
    return make_finding(check, Status.WARN, summary, action, *evidence)


def unknown(check: str, summary: str, *evidence: str) -> Finding:
    return make_finding(check, Status.UNKNOWN, summary, Action.NONE, *evidence)


def make_finding(
    check: str, status: Status, summary: str, action: Action, *evidence: str, soft: bool = False
) -> Finding:
    lines = tuple(one_line(line) for line in evidence if line.strip())
    return Finding(check, status, one_line(summary), action, lines, soft)


def one_line(text: str) -> str:
    """Text from logs and tools, made safe to print."""
    return _CONTROL_CHARACTERS.sub(" ", text.strip()[:_MAX_CHARACTERS])
