"""Build the parts of a report that the text and the web page share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpufleet.bench.compare import Comparison
from gpufleet.bench.judge.training import better_than, by_host_and_recipe
from gpufleet.bench.runs import TRAINING, RunOutcome, ToolRun, Training
from gpufleet.bench.verdicts import BenchmarkReport, Verdict
from gpufleet.common import units
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.common.words import counted, sentence
from gpufleet.findings import Status, worst_first

SIMULATED = "These figures are simulated: they do not come from real GPUs."
TRAINING_HEADINGS = ("compile", "training", "MAE", "MSE", "R²")

_NOT_COMPARED = (
    "speed was not judged. That needs the same test on other nodes, a floor, a baseline or a matching --profile"
)
_ABOVE_LINE_RATE = (
    "faster than the ports, so NCCL sent less between the nodes (Tree or NVLS), which can hide a weak rail: "
    "set NCCL_ALGO=Ring to test the network"
)


class Entry(NamedTuple):
    label: str
    status: Status
    subject: str
    summary: str
    next_step: str = ""
    evidence: tuple[str, ...] = ()


def headline(report: BenchmarkReport) -> str:
    verdicts = Counter(node.verdict for node in report.nodes.values())
    links = Counter(link.verdict for link in report.links)
    outcomes = Counter(run.outcome for run in report.runs)
    counts = {
        "bad node": verdicts[Verdict.BAD],
        "suspect node": verdicts[Verdict.SUSPECT],
        "untested node": verdicts[Verdict.UNTESTED],
        "bad link": links["bad"],
        "slow link": links["slow"],
        "group": len(report.groups),
    }
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    if verdicts[Verdict.OK]:
        parts.append(f"{counted(verdicts[Verdict.OK], 'node')} ok")
    skipped = outcomes[RunOutcome.SKIPPED]
    tried = len(report.runs) - skipped
    runs = f"{outcomes[RunOutcome.PASS]:,} of {counted(tried, 'run')} passed" if tried else "no runs"
    runs += f", {skipped} skipped" if skipped else ""
    return "; ".join(filter(None, (", ".join(parts), runs, _speed_not_judged(report))))


def _speed_not_judged(report: BenchmarkReport) -> str:
    unjudged = sum(_passed(each) for each in report.comparisons if not each.has_reference)
    if not unjudged:
        return ""
    is_all = unjudged == sum(map(_passed, report.comparisons))
    return "speed was not judged" + ("" if is_all else f" in {counted(unjudged, 'run')}")


def _passed(comparison: Comparison) -> int:
    return sum(run.outcome is RunOutcome.PASS for result in comparison.results if result.figure for run in result.runs)


def entries(report: BenchmarkReport) -> Iterator[Entry]:
    """Yield the worst entries first. Nodes with the same verdict for the same reason share an entry."""
    yield from _nodes(report, Verdict.BAD)
    for link in report.links:
        next_step = "check the cables and switch ports between them"
        yield Entry(f"{link.verdict} link", link.status, " - ".join(link.hosts), link.summary, next_step, link.evidence)
    for finding in worst_first(report.findings):
        label = "note" if finding.status is Status.OK else finding.status.value
        yield Entry(label, finding.status, "", sentence(finding.summary), evidence=finding.evidence)
    for number, group in enumerate(report.groups, 1):
        yield Entry(f"group {number}", Status.WARN, fold(group), counted(len(group), "node"))
    for verdict in (Verdict.SUSPECT, Verdict.UNTESTED, Verdict.OK):
        yield from _nodes(report, verdict)
    left_out = report.campaign.left_out if report.campaign else {}
    for reason, hosts in grouped((reason, host) for host, reason in left_out.items()).items():
        yield Entry("left out", Status.OK, fold(hosts), reason)


def _nodes(report: BenchmarkReport, verdict: Verdict) -> Iterator[Entry]:
    for node, hosts in grouped((report.nodes[host], host) for host in report.hosts(verdict)).items():
        summary = node.summary or counted(len(hosts), "node")
        yield Entry(verdict.value, verdict.status, fold(hosts), summary, node.next_step, node.evidence)


def notes(report: BenchmarkReport) -> list[str]:
    counts = Counter(note for run in report.runs for note in run.notes)
    for comparison in report.comparisons:
        if not comparison.has_reference:
            counts[_NOT_COMPARED] += _passed(comparison)
        elif comparison.kind.nodes > 1 and comparison.capacity and comparison.typical > comparison.capacity.bytes_s:
            counts[_ABOVE_LINE_RATE] += _passed(comparison)
    return [f"{counted(count, 'run')}: {note}" for note, count in counts.items() if count]


def detail(comparison: Comparison) -> str:
    capacity = comparison.capacity
    share = f"; {comparison.typical / capacity.bytes_s:.0%} of the rate of {capacity.links}" if capacity else ""
    return _spread(comparison) + share


def _spread(comparison: Comparison) -> str:
    """Describe the range of several results, or the details of a single result."""
    figures = [result.figure for result in comparison.results if result.figure]
    if len(figures) > 1:
        spread = f"{len(figures):,} results from {units.rate(min(figures))} to {units.rate(max(figures))}"
        return f"{spread}, {units.rate(sum(figures))} in total" if comparison.kind.together else spread
    run = next(result.main_run for result in comparison.results if result.figure)
    if run.points:
        average = "" if run.avg_busbw_gb_s is None else f"average busbw {run.avg_busbw_gb_s:g} GB/s, "
        return f"{average}peak {run.peak_busbw_gb_s:g} GB/s over {counted(len(run.points), 'row')}"
    directions = (("read", run.read), ("write", run.write))
    return ", ".join(
        f"{name} {units.rate(way.bytes_s)} at {way.iops:,.0f} IOPS" for name, way in directions if way.bytes_s
    )


class TrainingRow(NamedTuple):
    mode: str
    figures: tuple[str, ...]  # none for a mode that was skipped
    remark: str
    learns_worse: bool = False


class TrainingTable(NamedTuple):
    title: str
    rows: list[TrainingRow]


def training_tables(report: BenchmarkReport) -> Iterator[TrainingTable]:
    for (host, recipe), runs in by_host_and_recipe(run for run in report.runs if run.tool == TRAINING).items():
        modes = {str(run.test): run.training for run in runs if run.training}
        yield TrainingTable(
            f"Training on {host}: {recipe}; {runs[0].version}", [_training_row(run, modes) for run in runs]
        )


def _training_row(run: ToolRun, modes: Mapping[str, Training]) -> TrainingRow:
    if not (training := run.training):
        return TrainingRow(str(run.test), (), f"skipped: {run.problem}")
    times = (f"{seconds:.2f} s" for seconds in (training.compile_s, training.training_s))
    scores = (f"{score:.3f}" for score in (training.mae, training.mse, training.r2))
    learns_worse = bool(better_than(training, modes))
    return TrainingRow(
        str(run.test), (*times, *scores), training.devices + "; learns worse" * learns_worse, learns_worse
    )
