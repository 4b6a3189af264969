"""Parse fio's --output-format=json, from version 2.1 on, also in client/server mode."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from gpufleet.bench.parse.documents import Document, runs_in
from gpufleet.bench.parse.fio_job import FioJob, to_runs
from gpufleet.bench.parse.numbers import number
from gpufleet.bench.runs import FIO, RunOutcome, ToolRun, Transfer

_SIGNATURE = re.compile(r'"(?:fio version|jobname)"\s*:')
_UNKNOWN_ETA = 2**31 - 1  # fio prints this in the first seconds, even if the job has ended


def runs(documents: Iterable[Document], file: str, interrupted: str) -> list[tuple[int, ToolRun]]:
    matching = [document for document in documents if _SIGNATURE.search(document.text)]
    final = [one for one, later in zip(matching, matching[1:]) if not _is_snapshot(one.content, later.content)]
    return list(runs_in(final + matching[-1:], lambda content: _runs(content, file, interrupted), file, FIO))


def _is_snapshot(content: Any, following: Any) -> bool:
    """Whether `following` is a later report of the same run, as --status-interval prints them."""
    try:
        first, second = content["jobs"][0], following["jobs"][0]
        time_between, work_between = following["timestamp"] - content["timestamp"], second["elapsed"] - first["elapsed"]
        goes_on = _has_time_left(first) or (first["eta"] and work_between > 0)
        same_run = first["jobname"] == second["jobname"] and abs(time_between - work_between) <= 1
        return bool(goes_on and same_run and not any(job["error"] for job in content["jobs"]))
    except (LookupError, TypeError):
        return False


def _runs(content: Mapping[str, Any], file: str, interrupted: str) -> list[ToolRun]:
    shared = content.get("global options", {})
    entries = content.get("jobs") or content.get("client_stats", [])
    jobs = [_job(entry, shared) for entry in entries if entry["jobname"] != "All clients"]
    if not interrupted and any(map(_has_time_left, entries)):
        interrupted = "it was still running when this was printed"
    found = to_runs(jobs, file, str(content.get("fio version", "")), interrupted)
    return found or [ToolRun(file, FIO, None, RunOutcome.INVALID, "it reports no job")]


def _has_time_left(entry: Mapping[str, Any]) -> bool:
    """With --status-interval, a job that was killed leaves a document that looks like a result."""
    return bool(0 < entry.get("eta", 0) < _UNKNOWN_ETA)


def _job(entry: Mapping[str, Any], shared: Any) -> FioJob:
    if isinstance(shared, list):  # one set for each server
        shared = next((options for options in shared if options.get("hostname") == entry.get("hostname")), {})
    options = {**shared, **entry.get("job options", {})}
    if "job options" in entry:  # old versions do not print them
        options.setdefault("direct", "1" if options.get("buffered") == "0" else "0")
        options["direct"] = options["direct"] or "1"  # a bare `direct` in a job file
    return FioJob(
        name=str(entry["jobname"] or ""),
        group=int(entry.get("groupid", 0)),
        error=int(entry.get("error", 0)),
        host=str(entry.get("hostname", "")),
        options=options,
        read=_transfer(entry.get("read", entry.get("mixed", {}))),
        write=_transfer(entry.get("write", {})),
    )


def _transfer(direction: Mapping[str, Any]) -> Transfer:
    bytes_s = _figure(direction, "bw_bytes") or _figure(direction, "bw") * 1024
    return Transfer(bytes_s, _figure(direction, "iops"))


def _figure(direction: Mapping[str, Any], key: str) -> float:
    if (figure := number(direction.get(key, 0))) is None:
        raise ValueError(key)
    return figure
