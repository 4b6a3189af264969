"""The CPU time of `gpufleet report`: how it grows with the number of logs, and how it compares with the release."""

from __future__ import annotations

import contextlib
import io
import random
import tempfile
import time
from collections.abc import Iterator
from itertools import combinations, islice
from pathlib import Path

from gpufleet.cli.main import main
from gpufleet.findings import Status
from speed.command_cpu import against_release
from speed.figure import Figure
from speed.tool_output import nccl_log

NEEDS_CROWD = False

_NODES_FOR = {500: 33, 5000: 101}  # whose pairs make that many logs
_REPEATS = 5
_PLANTED = "1 bad node, 2 groups"


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [_write_logs(Path(scratch, str(count)), count) for count in _NODES_FOR]
        few, many = map(min, zip(*([_seconds(folder) for folder in folders] for _ in range(_REPEATS))))
        detail = f"{many:.2f} s / {few:.2f} s of CPU"
        yield Figure("report, 5,000 logs against 500", many / few, "x", detail, at_most=12)
        commands = {f"report, {int(folder.name):,} logs": _arguments(folder) for folder in folders}
        yield from against_release(commands, Status.FAIL.exit_code, _PLANTED)


def _write_logs(folder: Path, count: int) -> Path:
    """Two groups and a slow node, so that every part of the judge has work to do."""
    folder.mkdir()
    chance = random.Random(count)
    for one, other in islice(combinations(range(_NODES_FOR[count]), 2), count):
        gb_s = (23.5 if (one % 3 == 0) == (other % 3 == 0) else 14.4) * (0.4 if 7 in (one, other) else 1)
        log = nccl_log([f"n{one:03}", f"n{other:03}"], gb_s * chance.gauss(1, 0.02), gpus=8)
        (folder / f"{one}-{other}.log").write_text(log)
    return folder


def _arguments(folder: Path) -> list[str]:
    return ["report", str(folder), "--html", f"{folder}.html", "--csv", f"{folder}.csv"]


def _seconds(folder: Path) -> float:
    """Timed in this process: Python's start would pad the smaller run and flatter the ratio."""
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exit_code = main(_arguments(folder))
    seconds = time.process_time() - start
    if exit_code != Status.FAIL.exit_code or _PLANTED not in output.getvalue():
        raise SystemExit(f"gpufleet report missed what was planted:\n{output.getvalue()}")
    return seconds
