"""Turn a node's health, GPUs and ports into metrics."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from gpufleet.common.metrics import STATUS_CODES, Sample, counter, gauge
from gpufleet.findings import Finding
from gpufleet.health import counters
from gpufleet.health.adapters import GpuDirect, Port
from gpufleet.health.checker import CheckResults
from gpufleet.health.devices import Gpu

_MAX_FINDINGS = 10  # of each check
_MAX_LABEL_CHARACTERS = 200
_REPEATS = re.compile(r" \(\d+ times\)$")  # each repeat would start a new series


def of_node(results: CheckResults, checked_at: float, stale_after_s: float) -> Iterator[str]:
    yield from gauge("health_status", f"The node's verdict: {STATUS_CODES}", [({}, results.status.exit_code)])
    yield from gauge("health_checked_timestamp_seconds", "When the checks last ran", [({}, checked_at)])
    yield from gauge("health_stale_after_seconds", "The age at which the verdict is stale", [({}, stale_after_s)])
    counts = Counter((finding.check, finding.status.value, finding.action.value) for finding in results.findings)
    yield from gauge(
        "health_findings",
        "What the checks found",
        [(dict(zip(("check", "status", "action"), kind)), count) for kind, count in counts.items()],
    )
    yield from gauge("health_finding_info", "The worst findings of each check", _finding_infos(results.findings))
    yield from _of_gpus(results.gpus)
    yield from _of_ports(results.ports)
    yield from _of_roce([port for port in results.ports if port.is_roce])
    yield from _of_gpudirect(results.gpudirect)


def _finding_infos(findings: Iterable[Finding]) -> Iterator[Sample]:
    """A series that appears twice would make the whole scrape fail."""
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
        ("memory_total_bytes", "Total GPU memory", "memory_total_mib", 2**20),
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
        "The rate that an active port has negotiated",
        [({"port": port.name}, port.rate_gbps * 1e9 / 8) for port in ports if port.is_up and port.rate_gbps],
    )
    yield from gauge("port_errors", "The port's error counters, since the boot", _totals(ports, counters.ALL_ERRORS))


def _of_roce(ports: Sequence[Port]) -> Iterator[str]:
    """node_exporter exports the traffic, but up to version 1.9 nothing from hw_counters."""
    yield from gauge(
        "port_has_address",
        "1 if the active RoCE port has a RoCE v2 address",
        [({"port": port.name}, bool(port.address)) for port in ports if port.address is not None],
    )
    yield from counter("port_losses", "Signs of lost RoCE packets", _totals(ports, counters.ALL_LOSS))
    yield from counter("port_congestion", "Events of congestion control", _totals(ports, counters.CONGESTION))
    pauses = [
        ({"port": port.name, "interface": cable.name, "counter": name}, cable.counters[name] / 1e6)
        for port in ports
        for cable in port.cables
        for name in counters.PAUSES
        if name in cable.counters
    ]
    yield from counter("port_paused_seconds", "Time under flow control: rx is asked for by the switch", pauses)


def _totals(ports: Sequence[Port], names: Sequence[str]) -> Iterator[Sample]:
    """A bond's counters are the sums over its cables."""
    for port in ports:
        for name in names:
            if counts := [source[name] for source in port.all_counters if name in source]:
                yield {"port": port.name, "counter": name}, sum(counts)


def _of_gpudirect(state: GpuDirect | None) -> Iterator[str]:
    samples = [({"through": state.through or "nothing"}, state.is_ready)] if state else []
    yield from gauge("gpudirect_ready", "1 if no check found an obstacle to GPUDirect RDMA", samples)
