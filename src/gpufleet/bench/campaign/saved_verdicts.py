"""Keep each node's latest verdict between campaigns, and export the verdicts as metrics.

A drained node takes part in no later campaign, so the latest campaign alone does not have every verdict.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpufleet.bench.campaign.settings import BenchmarkSettings
from gpufleet.bench.verdicts import BenchmarkReport, Verdict
from gpufleet.common import convert
from gpufleet.common.metrics import gauge
from gpufleet.common.stored import Format
from gpufleet.findings import Finding, Status

_FORMAT = Format("gpufleet-benchmark-standing", 1)
_PEERS_FOR_A_PASS = 2
_VERDICTS = (Verdict.OK, Verdict.SUSPECT, Verdict.BAD)
_FINISHED = "gpufleet_benchmark_finished_timestamp_seconds "
_HOST_LABEL = re.compile(r'[{,](?:slurm_node|peer)="([^"]*)"')


@dataclass(frozen=True)
class SavedVerdict:
    verdict: Verdict
    suite: str
    tested_at: float
    finding: Finding | None = None
    handed_over: bool = False


SavedVerdicts = dict[str, SavedVerdict]


def load(path: Path) -> SavedVerdicts:
    if not path.exists():
        return {}
    return _FORMAT.load(path, lambda saved: convert.from_json(SavedVerdicts, saved["nodes"]))


def save(path: Path, verdicts: SavedVerdicts) -> None:
    _FORMAT.save(path, {"nodes": convert.to_json(verdicts)})


def suites_to_pass(verdicts: SavedVerdicts, suites: Collection[str]) -> dict[str, str]:
    """Return the suite that each bad node failed, if it still exists. Another suite might not test the faulty part."""
    return {host: each.suite for host, each in verdicts.items() if each.verdict is Verdict.BAD and each.suite in suites}


def updated(
    verdicts: SavedVerdicts, report: BenchmarkReport, suite: str, settings: BenchmarkSettings, now: float
) -> SavedVerdicts:
    """Add a report's verdicts to the saved ones. A node passes only if all its tests gave a result."""
    to_pass, result = suites_to_pass(verdicts, settings.suites), dict(verdicts)
    without_result = {host for run in report.runs if run.outcome.status is Status.UNKNOWN for host in run.hosts}
    passed = set(report.passed) - without_result
    for host, node in report.nodes.items():
        was_bad = host in verdicts and verdicts[host].verdict is Verdict.BAD
        has_passed = host in passed and to_pass.get(host, suite) == suite
        if was_bad and not _had_good_peers(host, verdicts, report, settings):
            has_passed = False
        if node.verdict is Verdict.BAD:
            result[host] = SavedVerdict(node.verdict, to_pass.get(host, suite), now, node.finding)
        elif node.verdict is Verdict.SUSPECT and not was_bad:
            result[host] = SavedVerdict(Verdict.SUSPECT, suite, now)
        elif has_passed:
            result[host] = SavedVerdict(Verdict.OK, suite, now)
    return result


def _had_good_peers(host: str, verdicts: SavedVerdicts, report: BenchmarkReport, settings: BenchmarkSettings) -> bool:
    """A pass needs good nodes to compare with: alone, or among other slow nodes, a slow node looks typical."""
    hardware = settings.machines[host].hardware
    alike = {other for other, machine in settings.machines.items() if machine.hardware == hardware}
    good = alike - {other for other, each in verdicts.items() if each.verdict is Verdict.BAD}
    return len(good.intersection(report.passed)) >= min(_PEERS_FOR_A_PASS, len(good))


def submit_unsent(verdicts: SavedVerdicts, submit: Callable[[dict[str, Finding], list[str]], None]) -> SavedVerdicts:
    """Send gpufleet-controller the verdicts that it does not have yet. Return all verdicts, marked as sent."""
    unsent = {host: saved for host, saved in verdicts.items() if not saved.handed_over}
    if unsent:
        submit(
            {host: saved.finding for host, saved in unsent.items() if saved.finding},
            [host for host, saved in unsent.items() if saved.verdict is Verdict.OK],
        )
    return {host: replace(saved, handed_over=True) for host, saved in verdicts.items()}


def metrics(verdicts: SavedVerdicts, report: BenchmarkReport, now: float) -> Iterator[str]:
    status = "The last campaign's verdict: 0 ok, 1 warn, 2 fail, 3 unknown"
    yield from gauge("benchmark_status", status, [({}, report.status.exit_code)])
    yield from gauge("benchmark_finished_timestamp_seconds", "When the last campaign ended", [({}, now)])
    yield from gauge(
        "benchmark_node_verdict",
        "1 for the node's latest verdict",
        [
            ({"slurm_node": host, "verdict": verdict.value}, saved.verdict is verdict)
            for host, saved in verdicts.items()
            for verdict in _VERDICTS
        ],
    )
    yield from gauge(
        "benchmark_node_tested_timestamp_seconds",
        "When the node got that verdict",
        [({"slurm_node": host}, saved.tested_at) for host, saved in verdicts.items()],
    )
    yield from gauge(
        "benchmark_link_fault",
        "1 for each bad or slow link in the last campaign",
        [({"slurm_node": link.hosts[0], "peer": link.hosts[-1], "verdict": link.verdict}, 1) for link in report.links],
    )
    yield from gauge(
        "benchmark_typical_bytes_per_second",
        "What healthy nodes reached in the last campaign",
        [({"test": comparison.name}, comparison.typical) for comparison in report.comparisons if comparison.typical],
    )


def metrics_without(lines: Sequence[str], dropped: Collection[str], skipped_at: Mapping[str, float]) -> list[str]:
    """Remove the metrics of the `dropped` nodes, and of nodes released with --skip-benchmark since the campaign.

    The released nodes may have no saved verdict, and still appear in the metric of a faulty link.
    """
    finished_at = next((float(line.removeprefix(_FINISHED)) for line in lines if line.startswith(_FINISHED)), 0)
    hosts = {*dropped, *(host for host, at in skipped_at.items() if at > finished_at)}
    return [line for line in lines if hosts.isdisjoint(_HOST_LABEL.findall(line))]


def hosts_in(lines: Sequence[str]) -> set[str]:
    """Return the hosts that these lines of metrics name."""
    return {host for line in lines for host in _HOST_LABEL.findall(line)}
