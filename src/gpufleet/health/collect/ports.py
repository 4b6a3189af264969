"""Check the ports of this node: their states, their settings, and how their counters grow."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from gpufleet.findings import Finding
from gpufleet.health.adapters import Port
from gpufleet.health.collect.adapters import CableReader, read_ports
from gpufleet.health.collect.live_host import Host
from gpufleet.health.collect.port_history import Sample, growth, recent_samples, seen_so_far
from gpufleet.health.judge import port_errors, ports, roce
from gpufleet.health.judge.rails import Rails, in_use

_SECOND_LOOK_S = 1


class PortProbe:
    def __init__(self, host: Host) -> None:
        self.ports: tuple[Port, ...] = ()
        self.roce_settings: dict[str, str] = {}
        self._host, self._settings = host, host.settings
        self._checks_roce = "roce" not in host.settings.skip

    def findings(self) -> Iterator[Finding]:
        expected, named = self._host.expected, self._settings.ports
        cables = CableReader(self._host)
        self.ports = self._read(cables)
        rails = Rails.of(self.ports, expected, named)
        seen = seen_so_far(self._host, rails.ports)
        yield from ports.states(self.ports, expected, named, seen.up)
        used = in_use(self.ports, named)
        yield from port_errors.full(used)
        if self._checks_roce:
            self.roce_settings = roce.usual_settings(rails)
            yield from roce.addresses(rails, seen.with_address)
            yield from roce.settings(rails, self._settings.roce_mtu, self._settings.roce_priority)
            yield from roce.bonds(used)
            yield from roce.unchecked_cables(rails, cables.problem)
        if used:
            yield from self._judge_growth(used, rails, self._samples(used, cables))

    def _read(self, cables: CableReader) -> tuple[Port, ...]:
        found = read_ports(self._host.sysfs / "class/infiniband")
        return tuple(map(cables.completed, found)) if self._checks_roce else found

    def _samples(self, used: Sequence[Port], cables: CableReader) -> list[Sample]:
        """Without the agent's samples, a single run takes a second sample, but only if a total is high."""
        samples = recent_samples(self._host, self.ports)
        has_high_totals = any(port_errors.has_errors(port) or roce.has_high_totals(port) for port in used)
        if len(samples) == 1 and not self._host.is_agent and has_high_totals:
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
            yield from roce.loss(port, of_port, list(of_cables.values()))
            yield from roce.congestion_control(port, of_port)
            for cable, grown in of_cables.items():
                name = f"{port.name} ({cable})"
                yield from port_errors.of_cable(name, grown, limit, may_fail=port in rails.ports and bool(port.address))
                yield from roce.pauses(name, grown)
