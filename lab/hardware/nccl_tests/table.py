"""The text that nccl-tests 2.17 prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nccl_tests.options import MEMORY_LIMIT, Options

_LABEL = "# SIMULATED: a stand-in measured TCP between containers. No GPU and no NCCL took part."


class Device(NamedTuple):
    pid: int
    host: str
    number: int
    bus_id: str
    name: str


class Timing(NamedTuple):
    seconds: float
    algbw_gb_s: float
    busbw_gb_s: float
    wrong: int | None  # None: not checked


def header(test: str, options: Options, devices: Sequence[Device]) -> str:
    step = f"{options.step_factor}(factor)" if options.step_factor > 1 else f"{options.step_bytes}(bytes)"
    lines = [
        "# nccl-tests version 2.17.8 nccl-headers=22203 nccl-library=22203",
        _LABEL,
        f"# Collective test starting: {test}_perf",
        f"# nThread {options.threads} nGpus {options.gpus} minBytes {options.min_bytes} maxBytes {options.max_bytes} "
        f"step: {step} warmup iters: {options.warm_ups} iters: {options.iterations} agg iters: 1 "
        f"validation: {options.check} graph: 0",
        "#",
        "# Using devices",
        *(
            f"#  Rank {rank:2} Group  0 Pid {device.pid:6} on {device.host:>10} device {device.number:2} "
            f"[{device.bus_id}] {device.name}"
            for rank, device in enumerate(devices)
        ),
        "#",
    ]
    if options.max_bytes > MEMORY_LIMIT:
        lines += [f"# Reducing maxBytes to {MEMORY_LIMIT} due to memory limitation", "#"]
    lines += [
        f"#{'out-of-place':>74}{'in-place':>31}          ",
        f"#{'size':>11}{'count':>14}{'type':>10}{'redop':>8}{'root':>8}" + "     time   algbw   busbw  #wrong" * 2,
        f"#{'(B)':>11}{'(elements)':>14}{'':26}" + "     (us)  (GB/s)  (GB/s)        " * 2,
    ]
    return "\n".join(lines)


def row(size: int, count: int, datatype: str, redop: str, timings: Sequence[Timing]) -> str:
    """Two decimals would show nothing of the lab's few megabytes a second, so bandwidths have four."""
    return f"{size:12}{count:14}{datatype:>10}{redop:>8}{-1:8}" + "".join(
        f"  {timing.seconds * 1e6:7.0f}  {timing.algbw_gb_s:6.4f}  {timing.busbw_gb_s:6.4f}"
        f"  {'N/A' if timing.wrong is None else timing.wrong:>6}"
        for timing in timings
    )


def footer(test: str, timings: Sequence[Timing]) -> str:
    wrong = sum(bool(timing.wrong) for timing in timings)
    return (
        f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}\n"
        f"# Avg bus bandwidth    : {sum(timing.busbw_gb_s for timing in timings) / len(timings):g} \n"
        f"#\n# Collective test concluded: {test}_perf\n#\n"
    )


def failure(host: str, pid: int, library: str, message: str) -> str:
    return (
        f"{host}: Test {library} failure common.cu:1279 '{message}'\n"
        f" .. {host} pid {pid}: Test failure common.cu:1100\n{_LABEL}"
    )
