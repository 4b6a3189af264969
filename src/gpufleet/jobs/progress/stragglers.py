"""Find the GPUs that are slower than the other GPUs of their job.

Low power alone says nothing, because ranks may have different work. Only busy GPUs of one model are compared.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpufleet.common.grouping import grouped
from gpufleet.jobs.progress.gpus import Figures, Work, median_of_known
from gpufleet.jobs.progress.run import Run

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
    busy = ((gpu.newest.model, (key, gpu.work)) for key, gpu in run.gpus.items() if gpu.work and gpu.read_at >= oldest)
    verdicts = {}
    for alike in grouped(busy).values():
        usual = _usual([work for _, work in alike])
        for key, work in alike if len(alike) > 1 else ():
            signs = [_sign(reading, usual) for reading in run.gpus[key].readings] if _may_be_slow(work, usual) else []
            if not any(signs):
                verdicts[key] = ""
            elif all(signs):
                verdicts[key] = f"GPU {key[1]} on {key[0]} {signs[-1]}"
    return verdicts


def _usual(gpus: Sequence[Work]) -> _Usual:
    clocks, powers, limits, _, _, throttled = zip(*gpus)
    medians = median_of_known(clocks), median_of_known(powers), median_of_known(limits)
    return _Usual(len(gpus), *medians, 2 * sum(throttled) > len(gpus))


def _may_be_slow(work: Work, usual: _Usual) -> bool:
    """If not, no reading has a sign. That is so for nearly all GPUs."""
    is_limited = work.lowest_power_limit_w < _LOW_POWER_LIMIT * usual.power_limit_w
    return work.was_throttled or is_limited or work.lowest_clock_mhz < _SLOW_CLOCK * usual.clock_mhz


def _sign(reading: Figures, usual: _Usual) -> str:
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
