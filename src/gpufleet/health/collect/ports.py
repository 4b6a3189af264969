"""Read the ports from sysfs, and follow their error counters over the last hour."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.hardware import Hardware
from gpufleet.health import memory
from gpufleet.health.adapters import Port
from gpufleet.health.judge import ports
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.parse import infiniband
from gpufleet.health.settings import Settings
from gpufleet.hostlist import natural_key

_WINDOW_S = 3600
_SAMPLE_EVERY_S = 600
_SECOND_LOOK_S = 1


class _Sample(NamedTuple):
    at: float
    counters: dict[str, Counter[str]]  # by port

    @classmethod
    def of(cls, all_ports: Iterable[Port]) -> _Sample:
        """A link that is still training counts errors, so only those that are up are sampled."""
        return cls(time.time(), {port.name: Counter(port.counters) for port in all_ports if port.is_up})

    @classmethod
    def list_from_json(cls, stored: Any) -> list[_Sample]:
        return [cls(float(at), {name: _counter(values) for name, values in each.items()}) for at, each in stored]


class PortProbe:
    """The service keeps samples on disk, where a single run finds them too."""

    def __init__(self, settings: Settings, log: KernelLog, remember: bool) -> None:
        self.ports: tuple[Port, ...] = ()
        self._settings = settings
        self._log = log
        self._remember = remember
        self._adapters = Path(settings.sysfs, "class/infiniband")
        self._file = Path(settings.state_dir, "port-counters.json")

    def findings(self) -> Iterator[Finding]:
        self.ports = read_ports(self._adapters)
        yield from ports.states(self.ports, self._settings.hardware or Hardware(), self._settings.ports)
        if self.ports:
            samples = self._samples()
            for port in ports.in_use(self.ports, self._settings.ports):
                yield from ports.errors(port.name, _growth(port.name, samples), self._settings.port_errors_per_hour)

    def _samples(self) -> list[_Sample]:
        now, boot_id = _Sample.of(self.ports), self._log.boot_id
        since = max(now.at - _WINDOW_S, self._log.cleared_at())
        try:
            kept = memory.recall(self._file, boot_id, _Sample.list_from_json) or []
        except UserError:  # only a cache, which is soon filled again
            kept = []
        earlier = [sample for sample in kept if since < sample.at <= now.at]
        if self._remember and (not earlier or now.at - earlier[-1].at >= _SAMPLE_EVERY_S):
            with suppress(OSError):  # a full disk has a check of its own
                memory.keep(self._file, boot_id, [*earlier, now])
        if not earlier and not self._remember and any(any(port.counters.values()) for port in self.ports):
            time.sleep(_SECOND_LOOK_S)
            return [now, _Sample.of(read_ports(self._adapters))]
        return [*earlier, now]


def read_ports(adapters: Path) -> tuple[Port, ...]:
    """From /sys/class/infiniband, or a copy of it."""
    found = []
    for folder in adapters.glob("*/ports/*"):
        counters = _read(folder / "counters", (ports.LINK_DOWNED, *ports.ERROR_COUNTERS))
        found.append(
            infiniband.port(
                f"{folder.parents[1].name}/{folder.name}",
                _read(folder, ("state", "phys_state", "rate")),
                {name: int(text) for name, text in counters.items() if text.isdecimal()},
            )
        )
    return tuple(sorted(found, key=lambda port: natural_key(port.name)))


def _counter(stored: Any) -> Counter[str]:
    return Counter({name: int(count) for name, count in stored.items()})


def _read(folder: Path, names: Iterable[str]) -> dict[str, str]:
    texts = {}
    for name in names:
        # Not every adapter has every file, and some fail while the link is down.
        with suppress(OSError), FileIO(f"{folder}/{name}") as file:
            texts[name] = file.readall().decode(errors="replace").strip()
    return texts


def _growth(name: str, samples: list[_Sample]) -> Counter[str]:
    """A counter that falls has been reset, and a Counter's subtraction drops that step."""
    counters = [sample.counters[name] for sample in samples if name in sample.counters]
    growth: Counter[str] = Counter()
    for before, after in zip(counters, counters[1:]):
        growth += Counter({counter: after[counter] for counter in before}) - before
    return growth
