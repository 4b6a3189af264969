"""Find the GPUs that are slower than the other GPUs of their job.

Low power alone says nothing, because ranks may have different work. Only busy GPUs of one model are compared.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpufleet.common.grouping import grouped
from gpufleet.health.devices import typical
from gpufleet.jobs.progress.gpus import KEPT
from gpufleet.jobs.progress.messages import GpuReading
from gpufleet.jobs.progress.run import Run

_BUSY_PERCENT = 50
_SLOW_CLOCK = 0.85
_THROTTLED_CLOCK = 0.97
_LOW_POWER_LIMIT = 0.9
_AT_LIMIT = 0.95
_MORE_WORK = 1.1
_FEWEST_FOR_CLOCKS = 3  # of two GPUs, the faster one may just have less to do


class _Usual(NamedTuple):
    """The medians of a job's busy GPUs of one model. A figure that is not known is 0."""

    gpus: int
    clock_mhz: float
    power_w: float
    power_limit_w: float
    is_throttled: bool


def judge(run: Run, oldest: float) -> dict[tuple[str, int], str]:
    """By node and GPU: what sets it apart in all its last readings, or an empty text if nothing does in any.

    A GPU in between is left out, so that a verdict does not come and go.
    """
    current = {key: gpu.readings for key, gpu in run.gpus.items() if gpu.read_at >= oldest}
    busy = {key: readings for key, readings in current.items() if sum(map(_is_busy, readings)) == KEPT}
    verdicts = {}
    for keys in grouped((readings[-1].model, key) for key, readings in busy.items()).values():
        usual = _usual([busy[key] for key in keys])
        for key in keys if len(keys) > 1 else ():
            signs = [_sign(reading, usual) for reading in busy[key]]
            if all(signs):
                verdicts[key] = f"GPU {key[1]} on {key[0]} {signs[-1]}"
            elif not any(signs):
                verdicts[key] = ""
    return verdicts


def _is_busy(reading: GpuReading) -> bool:
    return (reading.utilization or 0) >= _BUSY_PERCENT


def _usual(gpus: Sequence[Sequence[GpuReading]]) -> _Usual:
    def median(figure: str) -> float:
        return _median(_median(getattr(reading, figure) for reading in readings) for readings in gpus)

    throttled = sum(any(reading.slowdowns for reading in readings) for readings in gpus)
    return _Usual(len(gpus), median("clock_mhz"), median("power_w"), median("power_limit_w"), 2 * throttled > len(gpus))


def _median(figures: Iterable[float | None]) -> float:
    return typical([figure for figure in figures if figure] or [0])


def _sign(reading: GpuReading, usual: _Usual) -> str:
    clock, power, limit = reading.clock_mhz or 0, reading.power_w or 0, reading.power_limit_w or 0
    clocks = f"runs at {clock} MHz, and the job's other GPUs at {usual.clock_mhz:.0f} MHz"
    has_clocks = clock > 0 and usual.clock_mhz > 0
    keeps_up = has_clocks and clock >= _THROTTLED_CLOCK * usual.clock_mhz
    if reading.slowdowns and not usual.is_throttled and not keeps_up:
        throttled = f"is throttled ({', '.join(reading.slowdowns)})"
        return f"{throttled}: it {clocks}" if has_clocks else f"{throttled}, and the job's other GPUs are not"
    if 0 < limit < _LOW_POWER_LIMIT * usual.power_limit_w and power >= _AT_LIMIT * limit and not keeps_up:
        return f"is held at its power limit of {limit:.0f} W, and the job's other GPUs have {usual.power_limit_w:.0f} W"
    has_more_work = power > _MORE_WORK * usual.power_w  # as a pipeline's heaviest stage, which reaches the power cap
    is_slow = has_clocks and clock < _SLOW_CLOCK * usual.clock_mhz
    return clocks if is_slow and usual.gpus >= _FEWEST_FOR_CLOCKS and not has_more_work else ""
