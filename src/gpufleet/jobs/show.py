"""Format a diagnosis as text for the job's owner, with the cause first."""

from __future__ import annotations

import textwrap

from gpufleet.common.units import duration
from gpufleet.common.words import counted
from gpufleet.findings import Finding, one_line
from gpufleet.health.show import STATUS_WIDTH
from gpufleet.jobs.diagnosis import Diagnosis
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.judge.messages import size

_INDENT = " " * (STATUS_WIDTH + 4)
_WIDTH = 120


def as_text(diagnosis: Diagnosis) -> str:
    head = f"{diagnosis.status.value:{STATUS_WIDTH}}{diagnosis.verdict}\n{'':{STATUS_WIDTH}}{_job(diagnosis.facts)}"
    missing = "\n".join(f"  {'missing':{STATUS_WIDTH}}{one_line(each.text)}" for each in diagnosis.missing)
    return "\n\n".join(filter(None, [head, *map(_finding, diagnosis.findings), missing]))


def _job(facts: JobFacts) -> str:
    run = facts.run
    title = f"Job {run.id} ({one_line(run.name[:60])}): {run.state}"
    if not run.started_at:
        return title
    resources = f"{counted(run.gpus, 'GPU')}, {counted(run.cpus, 'core')} and {size(run.memory_mb)}"
    return f"{title} {'after' if run.ended_at else 'for'} {duration(facts.elapsed_s)} on {run.nodes}, with {resources}"


def _finding(finding: Finding) -> str:
    lines = [f"  {finding.status.value:{STATUS_WIDTH}}{finding.summary}"]
    for line in finding.evidence:
        lines.append(_wrapped(line) if line.startswith("change: ") else _INDENT + line)
    return "\n".join(lines)


def _wrapped(advice: str) -> str:
    """Options and paths are not broken across lines, so that the user can copy them."""
    hanging = _INDENT + " " * len("change: ")
    wrapper = textwrap.TextWrapper(_WIDTH, _INDENT, hanging, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(advice)
