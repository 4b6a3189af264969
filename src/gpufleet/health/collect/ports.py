"""Check the ports of this node: their states, their settings, and how their counters grow."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpufleet.findings import Finding
from gpufleet.hardware import Hardware
from gpufleet.health.adapters import Port
from gpufleet.health.collect.adapters import read_ports
from gpufleet.health.collect.cables import CableReader
from gpufleet.health.collect.port_history import PortHistory, Sample, growth
from gpufleet.health.collect.tools import ToolRunner
from gpufleet.health.judge import port_errors, ports, roce, roce_settings, roce_traffic
from gpufleet.health.judge.rails import Rails, in_use
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import HealthSettings

_SECOND_LOOK_S = 1


class PortProbe:
    def __init__(self, settings: HealthSettings, tools: ToolRunner, log: KernelLog, save_state: bool) -> None:
        self.ports: tuple[Port, ...] = ()
        self.roce_settings: dict[str, str] = {}
        self._settings = settings
        self._tools = tools
        self._history = PortHistory(Path(settings.state_dir), log, save_state)
        self._is_single_run = not save_state
        self._checks_roce = "roce" not in settings.skip

    def findings(self) -> Iterator[Finding]:
        expected, named = self._settings.hardware or Hardware(), self._settings.ports
        cables = CableReader(self._settings, self._tools)
        self.ports = self._read(cables)
        rails = Rails.of(self.ports, expected, named)
        seen = self._history.seen(rails.ports)
        yield from ports.states(self.ports, expected, named, seen.up)
        used = in_use(self.ports, named)
        yield from port_errors.full(used)
        if self._checks_roce:
            self.roce_settings = roce_settings.usual(rails)
            yield from roce.addresses(rails, seen.with_address)
            yield from roce_settings.judge(rails, self._settings.roce_mtu, self._settings.roce_priority)
            yield from roce.bonds(used)
            yield from roce.unchecked_cables(rails, cables.problem)
        if used:
            yield from self._judge_growth(used, rails, self._samples(used, cables))

    def _read(self, cables: CableReader) -> tuple[Port, ...]:
        found = read_ports(Path(self._settings.sysfs, "class/infiniband"))
        return tuple(map(cables.completed, found)) if self._checks_roce else found

    def _samples(self, used: Sequence[Port], cables: CableReader) -> list[Sample]:
        """Without the agent's samples, a single run takes a second sample, but only if a total is high."""
        samples = self._history.samples(self.ports)
        has_high_totals = any(port_errors.has_errors(port) or roce_traffic.has_high_totals(port) for port in used)
        if len(samples) == 1 and self._is_single_run and has_high_totals:
            time.sleep(_SECOND_LOOK_S)
            samples.append(Sample.of(self._read(cables)))
        return samples

    def _judge_growth(self, used: Sequence[Port], rails: Rails, samples: Sequence[Sample]) -> Iterator[Finding]:
        limit = self._settings.port_errors_per_hour
        for port in used:
            of_port = growth(port.name, samples)
            yield from port_errors.of_port(port, of_port, limit)
            if not (port.is_roce and self._checks_roce):
                continue
            of_cables = {cable.name: growth(cable.name, samples) for cable in port.cables}
            yield from port_errors.corruption(port, of_port, limit)
            yield from roce_traffic.loss(port, of_port, list(of_cables.values()))
            yield from roce_traffic.congestion_control(port, of_port)
            for cable, grown in of_cables.items():
                name = f"{port.name} ({cable})"
                yield from port_errors.of_cable(name, grown, limit, may_fail=port in rails.ports and bool(port.address))
                yield from roce_traffic.pauses(name, grown)
