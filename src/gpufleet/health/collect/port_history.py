"""Keep the counters of the ports over the last hour, and the names of the ports that have worked in this boot."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gpufleet.health import boot_state
from gpufleet.health.adapters import Port
from gpufleet.health.collect.live_host import Host
from gpufleet.health.counters import Growth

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


def recent_samples(host: Host, ports: Iterable[Port]) -> list[Sample]:
    """The samples that the agent has saved in the last hour, and a new one."""
    file, now = host.state_dir / "port-counters.json", Sample.of(ports)
    since = max(now.at - _WINDOW_S, host.log.cleared_at())
    kept = boot_state.load_cache(file, host.log.boot_id, Sample.list_from_json) or []
    earlier = [sample for sample in kept if since < sample.at <= now.at]
    if not earlier or now.at - earlier[-1].at >= _SAMPLE_EVERY_S:
        host.save(file, [*earlier, now])
    return [*earlier, now]


def seen_so_far(host: Host, rails: Sequence[Port]) -> Seen:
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


def growth(name: str, samples: Sequence[Sample]) -> Growth:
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
