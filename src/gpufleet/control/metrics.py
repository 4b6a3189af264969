"""Metrics for node_exporter's textfile collector. A file outlives its writer, so each says when it was written."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Optional

from gpufleet.files import write_atomically
from gpufleet.health import counters

if TYPE_CHECKING:
    from gpufleet.control.overview import Overview
    from gpufleet.findings import Finding
    from gpufleet.health.adapters import GpuDirect, Port
    from gpufleet.health.checker import Checkup
    from gpufleet.health.devices import Gpu

Sample = tuple[Mapping[str, object], Optional[float]]

_STATUS_CODES = "0 ok, 1 warn, 2 fail, 3 unknown"
_MAX_FINDINGS = 10  # of each check
_MAX_LABEL_CHARACTERS = 200
_REPEATS = re.compile(r" \(\d+ times\)$")  # each repeat would start a new series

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


def of_node(checkup: Checkup, checked_at: float, stale_after_s: float) -> Iterator[str]:
    yield from gauge("health_status", f"The node's verdict: {_STATUS_CODES}", [({}, checkup.status.exit_code)])
    yield from gauge("health_checked_timestamp_seconds", "When the checks last ran", [({}, checked_at)])
    yield from gauge("health_stale_after_seconds", "The age at which the verdict is void", [({}, stale_after_s)])
    counts = Counter((finding.check, finding.status.value, finding.action.value) for finding in checkup.findings)
    yield from gauge(
        "health_findings",
        "What the checks found",
        [(dict(zip(("check", "status", "action"), kind)), count) for kind, count in counts.items()],
    )
    yield from gauge("health_finding_info", "The worst findings of each check, in words", _in_words(checkup.findings))
    yield from _of_gpus(checkup.gpus)
    yield from _of_ports(checkup.ports)
    yield from _of_roce([port for port in checkup.ports if port.is_roce])
    yield from _of_gpudirect(checkup.gpudirect)


def _in_words(findings: Iterable[Finding]) -> Iterator[Sample]:
    """A series that appears twice would spoil the scrape."""
    by_check: dict[str, dict[str, Finding]] = {}
    for finding in findings:
        summary = _REPEATS.sub("", finding.summary)[:_MAX_LABEL_CHARACTERS]
        by_check.setdefault(finding.check, {}).setdefault(summary, finding)
    for check, by_summary in by_check.items():
        for summary, finding in list(by_summary.items())[:_MAX_FINDINGS]:
            kind = {"check": check, "status": finding.status.value, "action": finding.action.value}
            yield {**kind, "soft": str(finding.soft).lower(), "summary": summary}, 1


def _of_gpus(gpus: Sequence[Gpu]) -> Iterator[str]:
    yield from gauge(
        "gpu_info",
        "Which GPU it is. Slurm knows it by minor, the N of /dev/nvidiaN",
        [({"gpu": gpu.index, "minor": _minor(gpu), "model": gpu.name, "uuid": gpu.uuid}, 1) for gpu in gpus],
    )
    for name, meaning, attribute, scale in (
        ("utilization_ratio", "Share of the time that the GPU was busy", "utilization", 0.01),
        ("memory_used_bytes", "GPU memory in use", "memory_used_mib", 2**20),
        ("memory_total_bytes", "GPU memory in all", "memory_total_mib", 2**20),
        ("temperature_celsius", "GPU temperature", "temperature_c", 1),
        ("power_watts", "GPU power draw", "power_w", 1),
        ("uncorrectable_errors", "Uncorrectable ECC errors since the GPU's last reset", "uncorrectable_errors", 1),
    ):
        readings = [({"gpu": gpu.index, "address": gpu.address}, getattr(gpu, attribute)) for gpu in gpus]
        yield from gauge(f"gpu_{name}", meaning, [(labels, value and value * scale) for labels, value in readings])


def _minor(gpu: Gpu) -> int:
    return gpu.index if gpu.minor is None else gpu.minor


def _of_ports(ports: Sequence[Port]) -> Iterator[str]:
    yield from gauge("port_up", "1 if the fabric port is active", [({"port": port.name}, port.is_up) for port in ports])
    yield from gauge(
        "port_rate_bytes_per_second",
        "The rate that an active port has trained at",
        [({"port": port.name}, port.rate_gbps * 1e9 / 8) for port in ports if port.is_up and port.rate_gbps],
    )
    yield from gauge("port_errors", "The port's error counters, since the boot", _totals(ports, counters.ALL_ERRORS))


def _of_roce(ports: Sequence[Port]) -> Iterator[str]:
    """node_exporter has the traffic, but up to 1.9 nothing from hw_counters."""
    yield from gauge(
        "port_has_address",
        "1 if the active RoCE port has a RoCE v2 address",
        [({"port": port.name}, bool(port.address)) for port in ports if port.address is not None],
    )
    yield from _counter("port_losses", "Signs of lost RoCE packets", _totals(ports, counters.ALL_LOSS))
    yield from _counter("port_congestion", "Congestion control at work", _totals(ports, counters.CONGESTION))
    pauses = [
        ({"port": port.name, "interface": cable.name, "counter": name}, cable.counters[name] / 1e6)
        for port in ports
        for cable in port.cables
        for name in counters.PAUSES
        if name in cable.counters
    ]
    yield from _counter("port_paused_seconds", "Time under flow control: rx is asked for by the switch", pauses)


def _totals(ports: Sequence[Port], names: Sequence[str]) -> Iterator[Sample]:
    """A bond's are those of all its cables."""
    for port in ports:
        for name in names:
            if counts := [source[name] for source in port.all_counters if name in source]:
                yield {"port": port.name, "counter": name}, sum(counts)


def _of_gpudirect(state: GpuDirect | None) -> Iterator[str]:
    samples = [({"through": state.through or "nothing"}, state.is_ready)] if state else []
    yield from gauge("gpudirect_ready", "1 if nothing is seen to keep the adapters from the GPUs' memory", samples)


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
        f"The node's verdict, unknown if its report is stale: {_STATUS_CODES}, -1 asleep",
        [(labels, -1 if view.is_asleep else view.status.exit_code) for labels, view in views],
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
    return _metric(name, "gauge", meaning, samples)


def _counter(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    return _metric(f"{name}_total", "counter", meaning, samples)


def _metric(name: str, kind: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    """A reading that is missing is left out, and not passed off as 0."""
    yield f"# HELP gpufleet_{name} {meaning}."
    yield f"# TYPE gpufleet_{name} {kind}"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(str(text))}"' for key, text in labels.items())
            yield f"gpufleet_{name}{f'{{{pairs}}}' if pairs else ''} {value:.15g}"


def _escaped(text: str) -> str:
    valid = text.encode(errors="replace").decode()
    return valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
