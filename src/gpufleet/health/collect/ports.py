"""Check the ports of this node: their states, their settings, and how their counters grow."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gpufleet.findings import Finding
from gpufleet.health import boot_state
from gpufleet.health.adapters import Port
from gpufleet.health.collect.adapters import CableReader, read_ports
from gpufleet.health.collect.live_host import Host
from gpufleet.health.counters import Growth
from gpufleet.health.judge import port_errors, ports, roce
from gpufleet.health.judge.rails import Rails, in_use

_SECOND_LOOK_S = 1

_WINDOW_S = 3600
_SAMPLE_EVERY_S = 600


class Sample(NamedTuple):
    at: float
    counters: dict[str, dict[str, int]]  # by port or cable

    @classmethod
    def of(cls, ports: Iterable[Port]) -> Sample:
        """A link that is still training counts errors, so only those that are up are sampled."""
        found = {}
        for port in ports:
            if port.is_up:
                found[port.name] = dict(port.counters)
                found |= {cable.name: dict(cable.counters) for cable in port.cables if not cable.is_down}
        return cls(time.time(), found)

    @classmethod
    def list_from_json(cls, stored: Any) -> list[Sample]:
        return [cls(float(at), {name: _numbers(values) for name, values in each.items()}) for at, each in stored]


class Seen(NamedTuple):
    """The ports that have carried jobs' traffic since the boot, or since an admin cleared the node."""

    cleared_at: float
    up: list[str]
    with_address: list[str]

    @classmethod
    def from_json(cls, stored: Any) -> Seen:
        cleared_at, up, with_address = stored
        return cls(float(cleared_at), list(map(str, up)), list(map(str, with_address)))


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
        seen = _seen_so_far(self._host, rails.ports)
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
        samples = _recent_samples(self._host, self.ports)
        high_totals = (port_errors.has_errors(port) or roce.has_high_totals(port) for port in used)
        if len(samples) == 1 and not self._host.is_agent and any(high_totals):
            time.sleep(_SECOND_LOOK_S)
            samples.append(Sample.of(self._read(cables)))
        return samples

    def _judge_growth(self, used: Sequence[Port], rails: Rails, samples: Sequence[Sample]) -> Iterator[Finding]:
        limit = self._settings.port_errors_per_hour
        for port in used:
            of_port = _growth(port.name, samples)
            yield from port_errors.of_port(port, of_port, limit)
            if not (port.is_roce and self._checks_roce):
                continue
            of_cables = {cable.name: _growth(cable.name, samples) for cable in port.cables}
            yield from port_errors.corruption(port, of_port, limit)
            yield from roce.loss(port, of_port, list(of_cables.values()))
            yield from roce.congestion_control(port, of_port)
            for cable, grown in of_cables.items():
                name = f"{port.name} ({cable})"
                yield from port_errors.of_cable(name, grown, limit, may_fail=port in rails.ports and bool(port.address))
                yield from roce.pauses(name, grown)


def _recent_samples(host: Host, ports: Iterable[Port]) -> list[Sample]:
    """The samples that the agent has saved in the last hour, and a new one."""
    file, now = host.state_dir / "port-counters.json", Sample.of(ports)
    since = max(now.at - _WINDOW_S, host.log.cleared_at())
    kept = boot_state.load_cache(file, host.log.boot_id, Sample.list_from_json) or []
    earlier = [sample for sample in kept if since < sample.at <= now.at]
    if not earlier or now.at - earlier[-1].at >= _SAMPLE_EVERY_S:
        host.save(file, [*earlier, now])
    return [*earlier, now]


def _seen_so_far(host: Host, rails: Sequence[Port]) -> Seen:
    file, cleared_at = host.state_dir / "ports-seen.json", host.log.cleared_at()
    before = boot_state.load_cache(file, host.log.boot_id, Seen.from_json)
    if not before or before.cleared_at != cleared_at:
        before = Seen(cleared_at, [], [])
    lasting = [port for port in rails if not port.is_virtual_function]
    up = {*before.up, *(port.name for port in lasting)}
    with_address = {*before.with_address, *(port.name for port in lasting if port.address)}
    now = Seen(cleared_at, sorted(up), sorted(with_address))
    if now != before:
        host.save(file, now)
    return now


def _growth(name: str, samples: Sequence[Sample]) -> Growth:
    readings = [(sample.at, sample.counters[name]) for sample in samples if sample.counters.get(name)]
    counts: Counter[str] = Counter()
    for (_, before), (_, after) in zip(readings, readings[1:]):
        counts.update({counter: _step(before[counter], after[counter]) for counter in before if counter in after})
    return Growth(counts, readings[-1][0] - readings[0][0] if readings else 0)


def _step(before: int, after: int) -> int:
    """A counter that falls by over half was reset, or has wrapped at 32 bits. Then its whole value is growth."""
    return after if after < before / 2 else max(0, after - before)


def _numbers(stored: Any) -> dict[str, int]:
    return {name: int(count) for name, count in stored.items()}
