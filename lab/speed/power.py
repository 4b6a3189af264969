"""The CPU time of `gpufleet power replay`: how it grows with the trace, and how it compares with the release."""

from __future__ import annotations

import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from gpufleet.admin.replay.nodes import Cluster, Policy
from gpufleet.admin.replay.read import read_trace
from gpufleet.admin.replay.simulate import simulate
from gpufleet.admin.replay.workload import Options
from gpufleet.hardware import Power
from speed.command_cpu import against_release
from speed.figure import Figure

NEEDS_CROWD = False

NODES, JOBS, ROUNDS = 128, 18_239, 3
POLICIES = {"always on": Policy(), "15 min": Policy(900)}

Row = tuple[int, int, int]  # a job's submission, run time and nodes


def measure() -> Iterator[Figure]:
    name, rows = _trace()
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.swf"), Path(folder, "long.swf")
        _write(short, rows, 1)
        _write(long, rows, 10)
        for label, policy in POLICIES.items():
            yield from _figures(f"{name}, {label}", len(rows), short, long, policy)
        command = ["power", "replay", str(short), "--nodes", str(NODES), "--timeouts", "15m"]
        yield from against_release({f"power replay, {name}": command}, 0, f"{len(rows):,} jobs")
        # Four times the load, so that the queue grows for as long as jobs arrive.
        rows = [(submit_s // 4, run_s, nodes) for submit_s, run_s, nodes in rows[: len(rows) // 4]]
        _write(short, rows, 1)
        _write(long, rows, 10)
        yield from _figures(f"{name}, overloaded", len(rows), short, long, Policy(900), has_targets=False)
        yield from against_release({f"power replay, {name}, overloaded": command}, 0, f"{len(rows):,} jobs")


def _figures(
    name: str, jobs: int, short: Path, long: Path, policy: Policy, has_targets: bool = True
) -> Iterator[Figure]:
    """Short runs surround each long one, so that a change of the machine's pace meets both."""
    once, tenfold = partial(_replay, short, policy), partial(_replay, long, policy)
    rounds = []
    for _ in range(ROUNDS):
        before_s, long_s, after_s = _cpu_seconds(once, 2), _cpu_seconds(tenfold, 1), _cpu_seconds(once, 2)
        rounds.append(((before_s + after_s) / 2, long_s))
    short_s, long_s = map(median, zip(*rounds))
    least, most = (10, 12) if has_targets else (None, None)
    detail = f"{jobs:,} jobs in {short_s:.2f} s of CPU"
    yield Figure(f"{name}: read and replayed", jobs / short_s / 1000, "thousand jobs/s", detail, at_least=least)
    ratio = median(long_s / short_s for short_s, long_s in rounds)
    yield Figure(f"{name}: ten times the trace", ratio, "x", f"{long_s:.2f} s of CPU", at_most=most)


def _cpu_seconds(work: Callable[[], None], times: int) -> float:
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) / times


def _replay(path: Path, policy: Policy) -> None:
    simulate(read_trace(str(path), Options(NODES)).jobs, Cluster(NODES, 1, Power()), policy)


def _trace() -> tuple[str, list[Row]]:
    """NASA's where the samples are at hand, or else one of its size and about its load."""
    if samples := os.environ.get("GPUFLEET_SAMPLES"):
        jobs = read_trace(f"{samples}/traces/nasa-ipsc-1993.swf", Options(NODES)).jobs
        return "NASA trace", [(int(job.arrival_s), int(job.run_s), job.shape.nodes) for job in jobs]
    chance = random.Random(1993)
    submissions = sorted(chance.randrange(92 * 86_400) for _ in range(JOBS))
    return "generated trace", [(at, int(chance.expovariate(1 / 800)), 2 ** chance.randrange(8)) for at in submissions]


def _write(path: Path, rows: Sequence[Row], copies: int) -> None:
    period_s = rows[-1][0] + 1
    with path.open("w") as file:
        for copy in range(copies):
            for submit_s, run_s, nodes in rows:
                file.write(f"1 {submit_s + copy * period_s} -1 {run_s} {nodes}{' -1' * 13}\n")
