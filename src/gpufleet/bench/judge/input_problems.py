"""Report runs that measured nothing, and results that could not be compared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpufleet.bench.compare import Comparison
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.runs import FIO, ToolRun
from gpufleet.bench.tuning import without_settings
from gpufleet.bench.verdicts import CHECK, MOST_EVIDENCE
from gpufleet.common.grouping import grouped
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status

MIXED_FILESYSTEMS = "may come from different file systems"


def input_problems(runs: Sequence[ToolRun], comparisons: Sequence[Comparison], criteria: Criteria) -> Iterator[Finding]:
    yield from _launch_mistakes(runs)
    yield from _baseline_of_other_settings(comparisons, criteria)
    yield from _mixed_filesystems(comparisons)


def may_mix_filesystems(comparison: Comparison) -> bool:
    """A campaign records where fio ran. Other logs show it only if the job has an absolute path."""
    runs = [run for result in comparison.results if result.figure for run in result.runs]
    if comparison.kind.tool != FIO or comparison.kind.filesystem or len(runs) < 2:
        return False
    paths = {run.path for run in runs}
    return len(paths) > 1 or not paths.pop().startswith("/")


def _launch_mistakes(runs: Sequence[ToolRun]) -> Iterator[Finding]:
    for mistake, failed_runs in grouped((run.mistake, run) for run in runs if run.mistake).items():
        summary = f"{counted(len(failed_runs), 'run')} gave no result, because {mistake.cause}. {mistake.advice}"
        files = tuple(dict.fromkeys(run.file for run in failed_runs))
        yield Finding(CHECK, Status.UNKNOWN, summary, Action.FIX_CONFIG, files[:MOST_EVIDENCE])


def _baseline_of_other_settings(comparisons: Sequence[Comparison], criteria: Criteria) -> Iterator[Finding]:
    saved = {without_settings(name): name for name in criteria.baseline}
    unmatched = [
        each.name for each in comparisons if each.typical and not each.baseline and without_settings(each.name) in saved
    ]
    if unmatched:
        summary = (
            f"The baseline was made with other settings, so it was not used for {counted(len(unmatched), 'kind')} "
            "of run. While the cluster is healthy, add today's figures to it with --save-baseline"
        )
        evidence = tuple(
            line for name in unmatched for line in (f"now: {name}", f"baseline: {saved[without_settings(name)]}")
        )
        yield Finding(CHECK, Status.WARN, summary, Action.FIX_CONFIG, evidence[:MOST_EVIDENCE])


def _mixed_filesystems(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    runs = [run for each in filter(may_mix_filesystems, comparisons) for result in each.results for run in result.runs]
    if runs:
        summary = (
            f"{counted(len(runs), 'fio result')} {MIXED_FILESYSTEMS}, and then a slower one is no fault. "
            "Make a separate report for each file system"
        )
        places = dict.fromkeys(f"{run.file}: {run.path or 'does not say where it ran'}" for run in runs)
        yield Finding(CHECK, Status.OK, summary, evidence=tuple(places)[:MOST_EVIDENCE])
