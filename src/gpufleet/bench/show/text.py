"""Show a report as text: first the verdicts with their evidence, then the figures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gpufleet.bench.show import summary
from gpufleet.bench.verdicts import BenchmarkReport
from gpufleet.common import units
from gpufleet.common.hostlist import fold
from gpufleet.common.table import aligned
from gpufleet.common.words import printable
from gpufleet.findings import Status

_LABEL_WIDTH = 11
_MOST_LISTED = 10
_REST = "--json and --html list them all"


def as_text(report: BenchmarkReport) -> str:
    head = [f"{report.status.value}: {summary.headline(report)}", *[summary.SIMULATED] * report.simulated]
    notes = [f"Note, {note}" for note in summary.notes(report)]
    figures = (list(_figures(report)), *map(_training_table, summary.training_tables(report)))
    sections = (head, list(_verdicts(report)), list(_runs_not_passed(report)), *figures, notes)
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _verdicts(report: BenchmarkReport) -> Iterator[str]:
    listed: Counter[str] = Counter()
    entries = list(summary.entries(report))
    totals = Counter(entry.label for entry in entries)
    for entry in entries:
        listed[entry.label] += 1
        if entry.label == "bad" or listed[entry.label] <= _MOST_LISTED:
            next_step = entry.next_step and f"next: {entry.next_step}"
            yield f"{entry.label:{_LABEL_WIDTH}}" + "   ".join(filter(None, (entry.subject, entry.summary, next_step)))
            if entry.status is not Status.WARN or totals[entry.label] <= _MOST_LISTED:
                yield from map(_quoted, entry.evidence)
        elif listed[entry.label] == _MOST_LISTED + 1:
            yield f"{entry.label:{_LABEL_WIDTH}}and {totals[entry.label] - _MOST_LISTED:,} more: {_REST}"


def _runs_not_passed(report: BenchmarkReport) -> Iterator[str]:
    """List the runs that did not pass, unless a verdict already quotes them."""
    blamed = {host for host, node in report.nodes.items() if node.verdict.status is Status.FAIL}
    links = {frozenset(link.hosts) for link in report.links if link.broken}
    runs = [
        run
        for run in report.runs
        if run.outcome.status is not Status.OK and blamed.isdisjoint(run.hosts) and frozenset(run.hosts) not in links
    ]
    if runs:
        yield "Runs that did not pass"
    for run in runs[:_MOST_LISTED]:
        what = (run.test or run.tool) + (f" on {fold(run.hosts)}" if run.hosts else "")
        reached = f"; {units.rate(run.bytes_s)} at {units.size(run.size)}" if run.size else ""
        yield f"{run.outcome.value:{_LABEL_WIDTH}}{run.file}   {what}: {run.problem}{reached}"
        yield from map(_quoted, run.evidence)
    if len(runs) > _MOST_LISTED:
        yield f"and {len(runs) - _MOST_LISTED:,} more: {_REST}"


def _figures(report: BenchmarkReport) -> Iterator[str]:
    measured = [comparison for comparison in report.comparisons if comparison.typical]
    if measured:
        yield "Typical figures"
    for comparison in measured:
        change = comparison.change_from_baseline
        against = "" if change is None else f"; {change:+.1%} from the baseline"
        yield f"{units.rate(comparison.typical):{_LABEL_WIDTH}}{comparison.name}"
        yield f"{'':{_LABEL_WIDTH}}{summary.detail(comparison)}{against}"


def _training_table(table: summary.TrainingTable) -> list[str]:
    headings = summary.TRAINING_HEADINGS
    rows = [(row.mode, *(row.figures or [""] * len(headings)), row.remark) for row in table.rows]
    return [table.title, *aligned([("mode", *headings, "on"), *rows], right=range(1, len(headings) + 1))]


def _quoted(evidence: str) -> str:
    return f"{'':{_LABEL_WIDTH}}| {evidence}"
