"""Keep the last readings of one GPU of a job, and compare them with that GPU's own past."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpufleet.health.devices import typical
from gpufleet.jobs.progress.messages import GpuReading

KEPT = 5

_FULL_PERCENT = 95
_AT_WORK_PERCENT = 50
_BUSY_PERCENT = 10
_WAITING_POWER = 0.5  # of its power at work
_WAITING_MEMORY_PERCENT = 2
_WORK_READINGS = 3  # one high reading is not its power at work


class Figures(NamedTuple):
    """What is kept of a reading, in half the memory."""

    at: float
    utilization: int | None
    memory_utilization: int | None
    power_w: float | None
    power_limit_w: float | None
    clock_mhz: int | None
    slowdowns: tuple[str, ...]


class Work(NamedTuple):
    """Of a GPU that was at work in all its kept readings. The first three are medians. An unknown figure is 0."""

    clock_mhz: float
    power_w: float
    power_limit_w: float
    lowest_clock_mhz: float
    lowest_power_limit_w: float
    was_throttled: bool


class GpuHistory:
    """A large cluster has tens of thousands of these. So each sums up its readings once, when it gets one."""

    __slots__ = ("newest", "readings", "work", "working_power_w")

    def __init__(self, reading: GpuReading, now: float) -> None:
        self.readings: tuple[Figures, ...] = ()
        self.working_power_w = 0.0
        self.add(reading, now)

    def add(self, reading: GpuReading, now: float) -> None:
        use, power = (reading.utilization, reading.memory_utilization), (reading.power_w, reading.power_limit_w)
        figures = Figures(now, *use, *power, reading.clock_mhz, reading.slowdowns)
        self.newest, self.readings = reading, (*self.readings, figures)[-KEPT:]
        self.work = _work_in(self.readings)
        powers = [each.power_w or 0 for each in self.readings[-_WORK_READINGS:]]
        if len(powers) == _WORK_READINGS:
            self.working_power_w = max(self.working_power_w, typical(powers))

    @property
    def read_at(self) -> float:
        return self.readings[-1].at

    def has_waited(self, since: float, times: int) -> bool:
        """A rank that waits for the others spins in a kernel: fully used, with little power and no use of memory."""
        readings = self._last(times, since)
        return bool(readings) and all(
            (reading.utilization or 0) >= _FULL_PERCENT
            and (reading.memory_utilization or 0) <= _WAITING_MEMORY_PERCENT
            and 0 < (reading.power_w or 0) <= _WAITING_POWER * self.working_power_w
            for reading in readings
        )

    def has_idled(self, since: float, times: int) -> bool:
        uses = [reading.utilization for reading in self._last(times, since)]
        return bool(uses) and all(use is not None and use < _BUSY_PERCENT for use in uses)

    def _last(self, count: int, since: float) -> list[Figures]:
        """Empty if there are too few."""
        readings = [reading for reading in self.readings if reading.at >= since][-count:]
        return readings if len(readings) == count else []


def median_of_known(figures: Iterable[float]) -> float:
    return typical(list(filter(None, figures)) or [0])


def _work_in(readings: Sequence[Figures]) -> Work | None:
    figures = [
        (each.clock_mhz or 0, each.power_w or 0, each.power_limit_w or 0, each.slowdowns)
        for each in readings
        if (each.utilization or 0) >= _AT_WORK_PERCENT
    ]
    if len(figures) < KEPT:
        return None
    clocks, powers, limits, slowdowns = zip(*figures)
    medians = median_of_known(clocks), median_of_known(powers), median_of_known(limits)
    return Work(*medians, min(clocks), min(limits), any(slowdowns))
