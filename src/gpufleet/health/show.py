"""Format findings for the terminal."""

from __future__ import annotations

import time
from collections.abc import Iterable

from gpufleet.common.units import duration
from gpufleet.findings import Action, Finding, Status, worst_first

STATUS_WIDTH = 9
EVIDENCE_INDENT = " " * (STATUS_WIDTH + 4)


def headline(finding: Finding) -> str:
    if finding.logged_at is None:
        return finding.summary
    return f"{finding.summary}, {duration(time.time() - finding.logged_at)} ago"


def next_step(finding: Finding) -> str:
    if finding.action is not Action.NONE:
        return f"next: {finding.action.value}"
    return "next: check power and network" if finding.check == "ssh" else ""


def details(status: Status, title: str, findings: Iterable[Finding]) -> str:
    """The verdict on one node or file, and under it each finding with its evidence."""
    lines = [f"{status.value:{STATUS_WIDTH}}{title}"]
    for finding in worst_first(findings):
        summary = f"{headline(finding)}   {next_step(finding)}".rstrip()
        lines.append(entry(finding.status.value, summary, *finding.evidence))
    return "\n".join(lines)


def entry(label: str, summary: str, *evidence: str) -> str:
    """A finding or a note, in the columns below a verdict."""
    return "\n".join([f"  {label:{STATUS_WIDTH}}{summary}", *(EVIDENCE_INDENT + line for line in evidence)])
