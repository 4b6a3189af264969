"""See what a job's processes on this node do, and which ranks they are."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpufleet.jobs.cgroups import PROCFS, read
from gpufleet.jobs.progress.messages import Activity, Process

_COMPUTING_SHARE = 0.1  # of one core; the threads that only keep watch need far less
_MOVING_BYTES_S = 250_000
_MAX_REPORTED = 200
_ENVIRONMENT_TIMEOUT_S = 1
_BYTES = re.compile(rb"^(?:rchar|wchar|read_bytes|write_bytes): ([0-9]+)", re.MULTILINE)
_RANKS = (b"RANK", b"OMPI_COMM_WORLD_RANK", b"PMI_RANK", b"SLURM_PROCID")  # torchrun's ranks share one SLURM_PROCID
_VARIABLES = re.compile(rb"\0(%s|NCCL_RAS_ADDR)=(?:[^\0]*:)?([0-9]{1,9})(?=\0)" % b"|".join(_RANKS))


class _Counters(NamedTuple):
    state: bytes
    cpu_s: float
    moved_bytes: int


class Survey(NamedTuple):
    processes: tuple[Process, ...]
    moves_data: bool
    nccl_ports: set[int]  # from NCCL_RAS_ADDR


_AT_START = _Counters(b"", 0, 0)


class ProcessWatch:
    def __init__(self, now: float, procfs: Path = PROCFS) -> None:
        self._procfs, self._surveyed_at = procfs, now
        self._counters: dict[int, _Counters] = {}
        self._reader: threading.Thread | None = None

    def survey(self, pids: Collection[int], now: float, with_all_ranks: bool) -> Survey:
        """Rates cover the time since the last survey."""
        earlier, span_s = self._counters, max(now - self._surveyed_at, 1e-3)
        self._counters = {pid: counters for pid in pids if (counters := self._read_counters(pid))}
        self._surveyed_at = now
        activities, moved_bytes = {}, 0
        for pid, counters in self._counters.items():
            before = earlier.get(pid, _AT_START)
            activities[pid] = _activity(counters.state, (counters.cpu_s - before.cpu_s) / span_s)
            moved_bytes += counters.moved_bytes - before.moved_bytes
        shown = sorted(activities, key=lambda pid: (list(Activity).index(activities[pid]), pid))[:_MAX_REPORTED]
        if not with_all_ranks:
            shown = [pid for pid in shown if activities[pid] in (Activity.STOPPED, Activity.BLOCKED)]
        variables = self._environments(sorted(shown, key=lambda pid: activities[pid] is Activity.BLOCKED))
        return Survey(
            tuple(Process(pid, activities[pid], _rank(variables.get(pid, {}))) for pid in shown),
            moved_bytes / span_s > _MOVING_BYTES_S,
            {each[b"NCCL_RAS_ADDR"] for each in variables.values() if b"NCCL_RAS_ADDR" in each},
        )

    def _read_counters(self, pid: int) -> _Counters | None:
        """They include the children that have ended."""
        fields = read(f"{self._procfs}/{pid}/stat").rpartition(b")")[2].split()
        if not fields:
            return None
        moved_bytes = sum(map(int, _BYTES.findall(read(f"{self._procfs}/{pid}/io"))))
        return _Counters(fields[0], sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"), moved_bytes)

    def _environments(self, pids: Sequence[int]) -> dict[int, dict[bytes, int]]:
        """Reading a process's memory can block for as long as the process does, so another thread does it."""
        found: dict[int, dict[bytes, int]] = {}

        def read_all() -> None:
            for pid in pids:
                pairs = _VARIABLES.findall(b"\0" + read(f"{self._procfs}/{pid}/environ"))
                found[pid] = {name: int(number) for name, number in pairs}

        if pids and not (self._reader and self._reader.is_alive()):
            self._reader = threading.Thread(target=read_all, daemon=True)
            self._reader.start()
            self._reader.join(_ENVIRONMENT_TIMEOUT_S)
        return found.copy()


def _activity(state: bytes, cpu_share: float) -> Activity:
    if state in (b"T", b"t"):
        return Activity.STOPPED
    if cpu_share >= _COMPUTING_SHARE:
        return Activity.COMPUTING
    return Activity.BLOCKED if state == b"D" else Activity.ASLEEP


def _rank(variables: Mapping[bytes, int]) -> int | None:
    return next((variables[name] for name in _RANKS if name in variables), None)
