"""Decide whether a fio job passed. The parsers of fio's text and JSON both use this."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpufleet.bench.parse.mistakes import OF_FIO_ERRNO
from gpufleet.bench.runs import FIO, NO_TRANSFER, RunOutcome, ToolRun, Transfer
from gpufleet.common.grouping import grouped

VARIANT_OPTIONS = ("rw", "bs", "iodepth", "numjobs", "direct")


@dataclass
class FioJob:
    name: str
    group: int
    error: int = 0
    host: str = ""
    options: Mapping[str, object] = field(default_factory=dict)
    read: Transfer = NO_TRANSFER
    write: Transfer = NO_TRANSFER


def to_runs(jobs: Iterable[FioJob], file: str, version: str, unfinished: str = "") -> list[ToolRun]:
    """Without group_reporting each clone of a job reports by itself, and the job's figure is their sum."""
    clones = grouped(((job.name, job.group, job.host), job) for job in jobs)
    return [_run(alike, file, version, unfinished) for alike in clones.values()]


def _run(clones: list[FioJob], file: str, version: str, unfinished: str) -> ToolRun:
    job = clones[0]
    read, write = _sum(clone.read for clone in clones), _sum(clone.write for clone in clones)
    errors = [clone.error for clone in clones if clone.error]
    error = min(errors, key=lambda error: error in OF_FIO_ERRNO, default=0)  # prefer a real fault to a launch mistake
    if error:  # fio prints a bandwidth even then
        outcome, problem = RunOutcome.INVALID if error in OF_FIO_ERRNO else RunOutcome.FAIL, f"error {error}"
        if error in errno.errorcode:
            problem += f": {os.strerror(error)}"
    elif unfinished:
        outcome, problem = RunOutcome.INCOMPLETE, unfinished
    elif not read.bytes_s + write.bytes_s:
        outcome, problem = RunOutcome.INVALID, "it read and wrote nothing"
    else:
        outcome, problem = RunOutcome.PASS, ""
    return ToolRun(
        file=file,
        tool=FIO,
        test=job.name,
        outcome=outcome,
        problem=problem,
        mistake=OF_FIO_ERRNO.get(error),
        notes=("no direct I/O: this may measure the page cache",) if job.options.get("direct") == "0" else (),
        hosts=(job.host,) if job.host else (),
        version=version,
        variant=" ".join(f"{name}={job.options[name]}" for name in VARIANT_OPTIONS if name in job.options),
        path=str(job.options.get("directory") or job.options.get("filename") or ""),
        read=read,
        write=write,
    )


def _sum(transfers: Iterable[Transfer]) -> Transfer:
    return Transfer(*map(sum, zip(*transfers)))
