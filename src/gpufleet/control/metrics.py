"""Metrics for node_exporter's textfile collector. A file outlives its writer, so each says when it was written."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Optional

from gpufleet.files import write_atomically

if TYPE_CHECKING:
    from gpufleet.control.overview import Overview
    from gpufleet.health.checker import Checkup

Sample = tuple[Mapping[str, object], Optional[float]]

_STATUS_CODES = "0 ok, 1 warn, 2 fail, 3 unknown"

_log = logging.getLogger(__name__)


class MetricsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_failing = False

    def write(self, lines: Iterable[str]) -> None:
        """A full disk is a fault to report, so it must not stop the service."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, "".join(f"{line}\n" for line in lines))
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                _log.error("%s: cannot be written: %s", self._path, error.strerror)
            self._is_failing = True


def of_node(checkup: Checkup, checked_at: float) -> Iterator[str]:
    yield from gauge("health_status", f"The node's verdict: {_STATUS_CODES}", [({}, checkup.status.exit_code)])
    yield from gauge("health_checked_timestamp_seconds", "When the checks last ran", [({}, checked_at)])
    counts = Counter((finding.check, finding.status.value, finding.action.value) for finding in checkup.findings)
    yield from gauge(
        "health_findings",
        "What the checks found",
        [(dict(zip(("check", "status", "action"), kind)), count) for kind, count in counts.items()],
    )
    for name, meaning, attribute, scale in (
        ("utilization_ratio", "Share of the time that the GPU was busy", "utilization", 0.01),
        ("memory_used_bytes", "GPU memory in use", "memory_used_mib", 2**20),
        ("memory_total_bytes", "GPU memory in all", "memory_total_mib", 2**20),
        ("temperature_celsius", "GPU temperature", "temperature_c", 1),
        ("power_watts", "GPU power draw", "power_w", 1),
        ("uncorrectable_errors", "Uncorrectable ECC errors since the GPU's last reset", "uncorrectable_errors", 1),
    ):
        readings = [({"gpu": gpu.index, "address": gpu.address}, getattr(gpu, attribute)) for gpu in checkup.gpus]
        yield from gauge(f"gpu_{name}", meaning, [(labels, value and value * scale) for labels, value in readings])


def of_cluster(overview: Overview, now: float) -> Iterator[str]:
    for name, meaning, value in (
        ("controller_timestamp_seconds", "When the controller last compared Slurm with its policy", now),
        ("controller_ok", "0 if the controller could not read Slurm, change it or save", not overview.problem),
        ("drain_enabled", "0 if gpufleet only observes", overview.drain_enabled),
        ("drain_cap_reached", "1 while the cap keeps a faulty node in service", overview.cap_reached),
    ):
        yield from gauge(name, meaning, [({}, value)])
    views = [({"slurm_node": name}, view) for name, view in overview.nodes.items()]  # "node" is the scraped host
    yield from gauge(
        "node_status",
        f"The node's verdict, unknown if its report is stale: {_STATUS_CODES}",
        [(labels, view.status.exit_code) for labels, view in views],
    )
    yield from gauge(
        "node_report_timestamp_seconds",
        "When the node last reported",
        [(labels, view.reported_at) for labels, view in views],
    )
    for name, meaning, attribute in (
        ("drained", "1 if gpufleet has drained the node", "drain"),
        ("held", "1 if the node stays out until an admin releases it", "hold"),
        ("awaiting_drain", "1 if the node is faulty, and the cap or observing keeps it in service", "waiting"),
        ("benchmark_failed", "1 until the node passes the benchmark again", "benchmark"),
    ):
        flags = [(labels, bool(getattr(view.record, attribute))) for labels, view in views]
        yield from gauge(f"node_{name}", meaning, flags)


def gauge(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    """A reading that is missing is left out, and not passed off as 0."""
    yield f"# HELP gpufleet_{name} {meaning}."
    yield f"# TYPE gpufleet_{name} gauge"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(str(text))}"' for key, text in labels.items())
            yield f"gpufleet_{name}{f'{{{pairs}}}' if pairs else ''} {value:.15g}"


def _escaped(text: str) -> str:
    valid = text.encode(errors="replace").decode()
    return valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
