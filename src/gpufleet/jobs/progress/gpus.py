"""Keep the last readings of one GPU of a job, and compare them with that GPU's own past."""

from __future__ import annotations

from collections import deque

from gpufleet.health.devices import typical
from gpufleet.jobs.progress.messages import GpuReading

KEPT = 5

_FULL_PERCENT = 95
_BUSY_PERCENT = 10
_WAITING_POWER = 0.5  # of its power at work
_WAITING_MEMORY_PERCENT = 2
_WORK_READINGS = 3  # one high reading is not its power at work


class GpuHistory:
    def __init__(self) -> None:
        self._readings: deque[tuple[float, GpuReading]] = deque(maxlen=KEPT)
        self.working_power_w = 0.0

    def add(self, reading: GpuReading, now: float) -> None:
        self._readings.append((now, reading))
        powers = [each.power_w or 0 for each in self.readings[-_WORK_READINGS:]]
        if len(powers) == _WORK_READINGS:
            self.working_power_w = max(self.working_power_w, typical(powers))

    @property
    def readings(self) -> list[GpuReading]:
        return [reading for _, reading in self._readings]

    @property
    def read_at(self) -> float:
        return self._readings[-1][0]

    @property
    def newest(self) -> GpuReading:
        return self._readings[-1][1]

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

    def _last(self, count: int, since: float) -> list[GpuReading]:
        """Empty if there are too few."""
        readings = [reading for at, reading in self._readings if at >= since][-count:]
        return readings if len(readings) == count else []
