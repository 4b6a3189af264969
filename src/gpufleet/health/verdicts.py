"""Shorthand for making findings. Text from logs and tools is made safe to print here."""

from __future__ import annotations

import re

from gpufleet.findings import Action, Finding, Status

_MAX_CHARACTERS = 400
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def fail(check: str, summary: str, action: Action, *evidence: str, soft: bool = False) -> Finding:
    return finding(check, Status.FAIL, summary, action, *evidence, soft=soft)


def warn(check: str, summary: str, action: Action, *evidence: str) -> Finding:
    return finding(check, Status.WARN, summary, action, *evidence)


def unknown(check: str, summary: str, *evidence: str) -> Finding:
    return finding(check, Status.UNKNOWN, summary, Action.NONE, *evidence)


def finding(check: str, status: Status, summary: str, action: Action, *evidence: str, soft: bool = False) -> Finding:
    lines = tuple(one_line(line) for line in evidence if line.strip())
    return Finding(check, status, one_line(summary), action, lines, soft)


def one_line(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text.strip()[:_MAX_CHARACTERS])
