"""Time `gpufleet explain` on 100 MB of a kernel log, in three forms, and of a job's log. Each ends with one fault."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from labctl.state import REPOSITORY
from speed.figure import Figure
from speed.release import released_tree

NEEDS_CROWD = False

_SIZE_BYTES = 100_000_000
_RUNS = 3
_SYSLOG_HOSTS, _SYSLOG_LINES_A_SECOND = 1000, 50


class _Log(NamedTuple):
    name: str
    lines: Sequence[str]  # repeated, with the line's number for {n}
    last_line: str
    action: str  # of the last line's finding
    prefix: Callable[[int, str], str] = lambda number, line: ""


class _Cost(NamedTuple):
    cpu_s: float
    memory_mb: float


def _dmesg(number: int, _: str) -> str:
    return f"[{number:7}.000000] "


def _kmsg(number: int, message: str) -> str:
    """The levels are those that the kernel gives to these messages."""
    level = 4 if message.startswith("NVRM") else 6 if "segfault" in message else 5
    return f"{level},{number},{number}000000,-;"


def _central_syslog(number: int, message: str) -> str:
    second, part = divmod(number, _SYSLOG_LINES_A_SECOND)
    date = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1_700_000_000 + second))
    return f"{date}.{part:06}+00:00 a{number % _SYSLOG_HOSTS:03} kernel: {_dmesg(number, message)}"


_KERNEL_MESSAGES = (
    *['audit: type=1400 audit(1700000000.123:{n}): apparmor="STATUS" operation="profile_load"'] * 10,
    *["nfs: server storage{n} not responding, still trying"] * 8,
    "python3[{n}]: segfault at 7f00 ip 00007f7c7ac69996 sp 00007f7c12fd7c30 error 4 in libc.so.6",
    "NVRM: Xid (PCI:0000:3b:00): 13, pid={n}, name=python3, Graphics SM Warp Exception on (GPC 1)",
)
_OFF_THE_BUS = "NVRM: Xid (PCI:0000:5d:00): 79, GPU has fallen off the bus."
_LOGS = (
    _Log("a kernel log", _KERNEL_MESSAGES, _OFF_THE_BUS, "reboot", _dmesg),
    _Log("a kernel log from /dev/kmsg", _KERNEL_MESSAGES, _OFF_THE_BUS, "reboot", _kmsg),
    _Log("a central syslog of 1,000 hosts", _KERNEL_MESSAGES, _OFF_THE_BUS, "reboot", _central_syslog),
    _Log(
        "a job's log",
        (
            *["0: 2026-03-01 10:00:00 INFO epoch 3 | step {n} | loss 2.4137 | lr 3.0e-04 | 412.7 ms a step"] * 14,
            *["5: a017:4242:4301 [5] NCCL INFO AllReduce: opCount {n:x} count 1048576 datatype 7 op 0 root 0"] * 5,
            "3: /opt/env/lib/python3.11/site-packages/torch/utils/checkpoint.py:{n}: UserWarning: use_reentrant",
        ),
        "3: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 3 has 79.11 GiB in all.",
        "fix-job",
    ),
)


def measure() -> Iterator[Figure]:
    with released_tree() as release, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "log")
        for log in _LOGS:
            _write(log, file)
            runs = [(_cost(REPOSITORY, log, file), _cost(release, log, file)) for _ in range(_RUNS)]
            ours, released = map(min, zip(*runs))
            yield Figure(f"explain, peak memory for 100 MB of {log.name}", ours.memory_mb, "MB", at_most=100)
            detail = f"{ours.cpu_s:.1f} s of CPU against {released.cpu_s:.1f} s, best of {_RUNS}"
            yield Figure(f"explain, {log.name}, over 0.1.0", ours.cpu_s / released.cpu_s, "x", detail, at_most=1.1)


def _write(log: _Log, path: Path) -> None:
    with path.open("w") as file:
        size = 0
        for number, line in enumerate(cycle(log.lines)):
            size += file.write(f"{log.prefix(number, line)}{line.format(n=number)}\n")
            if size >= _SIZE_BYTES:
                break
        print(log.prefix(number + 1, log.last_line) + log.last_line, file=file)


def _cost(tree: Path, log: _Log, file: Path) -> _Cost:
    argv = [str(Path(sys.executable).with_name("gpufleet")), "explain", "--json", str(file)]
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=tree, env=environment) as process:
        assert process.stdout is not None
        findings = json.load(process.stdout)["findings"]
        _, _, usage = os.wait4(process.pid, 0)
    if [finding["action"] for finding in findings[:1]] != [log.action]:
        raise SystemExit(f"explain in {tree} misread {log.name}: {findings}")
    return _Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
