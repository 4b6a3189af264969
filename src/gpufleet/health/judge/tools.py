"""Checks that rest on another program's word: nvidia-smi's errors, DCGM's diagnostic and a site's own checks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gpufleet import data
from gpufleet.findings import Action, Finding
from gpufleet.health.devices import DiagnosticResult
from gpufleet.health.verdicts import fail, unknown, warn
from gpufleet.process import Output
from gpufleet.rule_errors import reading_rule

_ERRORS_FILE = "health-check/nvidia-smi.yml"
_PERSISTENCE = re.compile(r"persistence mode", re.I)
_SETTING = re.compile(r"librar|permission|environment|denylist|blacklist|graphics process", re.I)


def nvidia_smi_errors(text: str) -> list[Finding]:
    """The first rule that matches a line speaks for it."""
    findings: dict[int, Finding] = {}
    for number, rule in enumerate(data.load(_ERRORS_FILE), 1):
        with reading_rule(_ERRORS_FILE, number, rule):
            pattern, action = re.compile(rf"^[ \t]*(?:{rule['pattern']}).*", re.M), Action(rule["action"])
            rule["summary"].format(**pattern.groupindex)  # a wrong name must show now, not when the fault comes
            for match in pattern.finditer(text):
                summary = rule["summary"].format(**{name: value.lower() for name, value in match.groupdict("").items()})
                findings.setdefault(match.start(), fail("nvidia-smi", summary, action, match[0]))
    return list(dict.fromkeys(findings.values()))


def diagnostic(results: Sequence[DiagnosticResult]) -> Iterator[Finding]:
    if not any(result.status in ("pass", "warn", "fail") for result in results):
        yield unknown("dcgm", "DCGM ran no test", *(f"{result.test}: {result.status}" for result in results))
    for result in results:
        subject = f"DCGM's {result.test} test" + (f" on GPU {result.gpu}" if result.gpu else "")
        evidence = result.messages or (f"{result.test}: {result.status}",)
        if result.status == "warn":
            yield warn("dcgm", f"{subject} warns", Action.NONE, *evidence)
        elif result.status == "fail" and all(map(_PERSISTENCE.search, evidence)):
            yield warn("dcgm", f"{subject} finds persistence mode off", Action.FIX_CONFIG, *evidence)
        elif result.status == "fail":
            faults = [message for message in evidence if not _PERSISTENCE.search(message)]
            action = max(map(_diagnostic_action, faults), key=lambda action: action.weight)
            yield fail("dcgm", f"{subject} failed", action, *evidence)


def _diagnostic_action(message: str) -> Action:
    if _SETTING.search(message):
        return Action.FIX_CONFIG
    return Action.RESET_GPU if "pending" in message.lower() else Action.REPAIR


def site_check(name: str, output: Output) -> Iterator[Finding]:
    """A Nagios plugin gives its verdict as the exit code, and its reason before the first bar."""
    lines = (output.stdout.strip() or output.stderr.strip()).splitlines()[:5]
    summary = f"{name}: {lines[0].partition('|')[0].strip() if lines else 'no output'}"
    evidence = (*lines, f"exit code {output.exit_code}")
    if output.exit_code == 1:
        yield warn("site", summary, Action.NONE, *evidence)
    elif output.exit_code == 2:
        yield fail("site", summary, Action.FIX_CONFIG, *evidence, soft=True)
    elif output.exit_code != 0:
        yield unknown("site", summary, *evidence)
