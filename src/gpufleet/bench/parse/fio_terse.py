"""Parse one line of fio's --minimal output, in the terse versions 2 to 5."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpufleet.bench.parse.fio_job import FioJob
from gpufleet.bench.parse.numbers import number
from gpufleet.bench.runs import NO_TRANSFER, Transfer

_START = re.compile(
    r"(?<![^\s:\"])(?:2|(?P<layout>[345]);(?P<version>fio-[^;\s]{1,60}))"
    r";(?P<name>[^;]{0,256});(?P<group>[0-9]{1,9});(?P<error>[0-9]{1,9})(?=(?:;[0-9]{1,19}){6};[0-9]+\.[0-9]{6};)"
)
_HOST = re.compile(r"([A-Za-z][\w.-]*): +")  # as clush and pdsh print it
_ENDING = re.compile(r";[0-9.]+%;[0-9.]+%(?:;[0-9]+){3}(?:;[0-9.]+%){29}")  # the CPU's use, then two histograms
_FIELDS_A_DIRECTION = 41
_FIELDS_A_DIRECTION_IN_5 = 47


class TerseLine(NamedTuple):
    job: FioJob
    version: str
    is_whole: bool
    disks: str  # the disks' counters, which are the same on all lines of one fio run


def read_terse(line: str) -> TerseLine | None:
    start = _START.search(line)
    if not start:
        return None
    ending = _ENDING.search(line, start.end())
    fields = line[start.end() + 1 : ending.start() if ending else None].split(";")
    width = _FIELDS_A_DIRECTION_IN_5 if start["layout"] == "5" else _FIELDS_A_DIRECTION
    host = _HOST.fullmatch(line[: start.start()])
    job = FioJob(start["name"], int(start["group"]), int(start["error"]), host[1] if host else "")
    job.read, job.write = _transfer(fields), _transfer(fields[width:])  # unified_rw_reporting puts all in the first
    is_whole = bool(ending) and len(fields) % width == 0
    return TerseLine(job, start["version"] or "", is_whole, line[ending.end() :] if ending else "")


def _transfer(fields: list[str]) -> Transfer:
    """A direction begins with KiB, KiB/s and IOPS."""
    return Transfer((number(fields[1]) or 0) * 1024, number(fields[2]) or 0) if len(fields) > 3 else NO_TRANSFER
