"""Parse fio's text: the normal output of versions 2 and 3, and the terse lines of --minimal (versions 2 to 5)."""

from __future__ import annotations

import errno
import os
import re
from dataclasses import replace
from typing import NamedTuple

from gpufleet.bench.parse import mistakes
from gpufleet.bench.parse.fio_job import FioJob, to_runs
from gpufleet.bench.parse.numbers import number
from gpufleet.bench.runs import FIO, NO_TRANSFER, Mistake, RunOutcome, ToolRun, Transfer

_TERSE_START = re.compile(
    r"(?<![^\s:\"])(?:2|(?P<layout>[345]);(?P<version>fio-[^;\s]{1,60}))"
    r";(?P<name>[^;]{0,256});(?P<group>[0-9]{1,9});(?P<error>[0-9]{1,9})(?=(?:;[0-9]{1,19}){6};[0-9]+\.[0-9]{6};)"
)
_TERSE_HOST = re.compile(r"([A-Za-z][\w.-]*): +")  # as clush and pdsh print it
_TERSE_ENDING = re.compile(r";[0-9.]+%;[0-9.]+%(?:;[0-9]+){3}(?:;[0-9.]+%){29}")  # CPU use, then two histograms
_FIELDS_A_DIRECTION = 41
_FIELDS_A_DIRECTION_IN_5 = 47

_FIGURE = r"\s*([0-9]{1,19}(?:\.[0-9]{1,9})?)\s*([kKMGTP]?)"
_DECLARED = re.compile(r"(?:<\S+> )?(.+?): \(g=\d+\): rw=(\w+), bs=(?:\(R\) )?([^-\s,]+).*iodepth=(\d+)")
_RESULT = re.compile(r"(?:<(\S+)> )?(.+?): \(groupid=([0-9]{1,9}), jobs=\d+\): err=\s*([0-9]{1,9})")
_VERSION_3 = re.compile(rf"(read|write|mixed)\s*: IOPS={_FIGURE}, BW={_FIGURE}(i?)")
_VERSION_2 = re.compile(rf"(read|write|mixed)\s*: io=[^,]+, bw={_FIGURE}(i?)B/s, iops={_FIGURE}")
_VERSION = re.compile(r"fio[- ]\d+\.\d\S*$")
_ERROR = re.compile(
    r"fio: (?:pid=\d+, err=(?P<errno>[0-9]{1,9})|pid=\d+, got signal|io_u error(?:.*?: (?P<words>[^:]+))?|failed )"
)
_ERRNO_OF_WORDS = {os.strerror(code): code for code in errno.errorcode}
_ADDED_UP = "terse lines of one name were added up as clones: if they are repeats, put each in its own file"
_POWERS = {"": 0, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5}


class _TerseLine(NamedTuple):
    job: FioJob
    version: str
    is_whole: bool
    disks: str  # the disks' counters, which are the same on all lines of one fio run


def _read_terse(line: str) -> _TerseLine | None:
    start = _TERSE_START.search(line)
    if not start:
        return None
    ending = _TERSE_ENDING.search(line, start.end())
    fields = line[start.end() + 1 : ending.start() if ending else None].split(";")
    width = _FIELDS_A_DIRECTION_IN_5 if start["layout"] == "5" else _FIELDS_A_DIRECTION
    host = _TERSE_HOST.fullmatch(line[: start.start()])
    job = FioJob(start["name"], int(start["group"]), int(start["error"]), host[1] if host else "")
    job.read = _terse_transfer(fields)  # with unified_rw_reporting, this has the writes too
    job.write = _terse_transfer(fields[width:])
    is_whole = bool(ending) and len(fields) % width == 0
    return _TerseLine(job, start["version"] or "", is_whole, line[ending.end() :] if ending else "")


def _terse_transfer(fields: list[str]) -> Transfer:
    """A direction begins with KiB, KiB/s and IOPS."""
    return Transfer((number(fields[1]) or 0) * 1024, number(fields[2]) or 0) if len(fields) > 3 else NO_TRANSFER


class FioText:
    def __init__(self, file: str) -> None:
        self.interrupted = ""
        self._file = file
        self._runs: list[tuple[int, ToolRun]] = []
        self._version = ""
        self._declared: dict[str, dict[str, str]] = {}
        self._jobs: list[FioJob] = []
        self._errors: list[str] = []
        self._awaited: str | None = None  # a job that was declared and has no result yet
        self._mistake: Mistake | None = None
        self._has_fault = False  # a real fault, which a launch mistake in the same output must not hide
        self._terse: _TerseLine | None = None  # the last of the lines that self._jobs come from
        self._line = 0

    def feed(self, number: int, line: str) -> None:
        if ";" in line and (terse := _read_terse(line)):
            self._terse_line(number, terse)
            return
        if self._terse:
            self.finish()
        if "(g" in line:
            self._heading(number, line)
        elif mistake := mistakes.of_fio(line):
            self._error(number, line, mistake)
        elif line.startswith("fio"):
            self._message(number, line)
        elif self._jobs and line.startswith("Run status group"):
            self._close(self.interrupted)
        elif self._jobs:
            self._figures(line)

    def finish(self) -> list[tuple[int, ToolRun]]:
        self._close(self.interrupted if self._terse and self._terse.is_whole else "its output has no ending")
        return self._runs

    def _terse_line(self, number: int, terse: _TerseLine) -> None:
        if terse.job.name in self._declared:  # fio can print both formats at once
            return
        if self._terse and not (self._terse.is_whole and terse.is_whole and terse.disks == self._terse.disks):
            self.finish()
        self._jobs.append(terse.job)
        self._terse, self._version, self._line = terse, terse.version, number

    def _heading(self, number: int, line: str) -> None:
        if declared := _DECLARED.match(line):
            if self._jobs or self._errors:
                self.finish()
            self._declared[declared[1]] = dict(zip(("rw", "bs", "iodepth"), declared.groups()[1:]))
            self._awaited, self._line, self.interrupted = declared[1], number, ""
        elif (result := _RESULT.match(line)) and result[2] == "All clients":
            self._close(self.interrupted)  # this entry is only the sum of the clients before it
        elif result:
            host, name, group, error = result.groups("")
            self._jobs.append(FioJob(name, int(group), int(error), host, self._declared.get(name, {})))
            self._line = number

    def _message(self, number: int, line: str) -> None:
        if _VERSION.match(line):
            self._version = line
        elif "terminating on signal" in line:
            self.interrupted = "it was interrupted"
        elif error := _ERROR.match(line):
            code = int(error["errno"] or _ERRNO_OF_WORDS.get(error["words"], 0))
            self._error(number, line, mistakes.OF_FIO_ERRNO.get(code))
            self._has_fault |= code not in (0, *mistakes.OF_FIO_ERRNO)

    def _error(self, number: int, line: str, mistake: Mistake | None) -> None:
        self._errors, self._line = [*self._errors, line[:300]][:3], number
        self._mistake = self._mistake or mistake

    def _figures(self, line: str) -> None:
        if match := _VERSION_3.match(line):
            direction, iops, iops_prefix, rate, rate_prefix, binary = match.groups()
        elif match := _VERSION_2.match(line):
            direction, rate, rate_prefix, _, iops, iops_prefix = match.groups()
            binary = "i"  # version 2 writes KB for 1,024 bytes
        else:
            return
        if direction == "mixed" and self._jobs[-1].read.bytes_s + self._jobs[-1].write.bytes_s:
            return  # unified_rw_reporting=both adds their sum
        transfer = Transfer(_scaled(rate, rate_prefix, 1024 if binary else 1000), _scaled(iops, iops_prefix, 1000))
        setattr(self._jobs[-1], "write" if direction == "write" else "read", transfer)

    def _close(self, unfinished: str) -> None:
        runs = to_runs(self._jobs, self._file, self._version, unfinished)
        if self._terse and not self._terse.disks and len(runs) < len(self._jobs):
            runs = [replace(run, notes=(_ADDED_UP,)) for run in runs]
        if self._errors and not any(job.error for job in self._jobs):
            mistake = None if self._has_fault else self._mistake
            outcome = RunOutcome.INVALID if mistake else RunOutcome.FAIL
            problem = mistake.cause if mistake else "stopped with an error"
            runs.append(ToolRun(self._file, FIO, self._awaited, outcome, problem, mistake, tuple(self._errors)))
        elif self._awaited and not runs:
            runs.append(ToolRun(self._file, FIO, self._awaited, RunOutcome.INCOMPLETE, "it printed no result"))
        self._runs += [(self._line, run) for run in runs]
        self._jobs, self._errors, self._awaited, self._has_fault = [], [], None, False
        self._mistake = self._terse = None


def _scaled(figure: str, prefix: str, base: float) -> float:
    return float(figure) * base ** _POWERS[prefix.upper()]
