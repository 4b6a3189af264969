"""Read the audit log and append to it. It has one line of JSON for each event."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.files import explained
from gpufleet.common.stored import Format
from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.errors import UserError

_FORMAT = Format("audit log", 1)
_BLOCK_BYTES = 4096
_SEARCH_BYTES = 2**16
_LATE_S = 600  # an event may be this much older than the one before it, if the clock was set back


def read_events(path: Path, node: str = "") -> Iterator[AuditEvent]:
    """All events, or one node's. An incomplete last line is an interrupted write, which `append_events` repeats."""
    wanted = f'"node": {json.dumps(node)}'.encode() if node else b""
    readable = explained(f"{path}: cannot be read", "Check its permissions.")
    with readable, suppress(FileNotFoundError), path.open("rb") as log:
        for number, line in enumerate(log, start=1):
            if wanted in line and line.endswith(b"\n"):
                yield _parse(line, f"{path}, line {number}")


def read_since(path: Path, since: float, job_number: int = 0) -> list[AuditEvent]:
    """All events from that time on, or one job's. It reads backwards from the end, since the log may be years long."""
    wanted = f'"number": {job_number}, "uid"'.encode() if job_number else b""
    events: list[AuditEvent] = []
    readable = explained(f"{path}: cannot be read", "Check its permissions.")
    with readable, suppress(FileNotFoundError), path.open("rb") as log:
        for block in _blocks_from_the_end(log):
            lines = block.splitlines() if wanted in block else []
            for event in (_parse(line, f"{path}, a line") for line in reversed(lines) if wanted in line):
                if event.at < since - _LATE_S:
                    break
                events.append(event)
            if _parse(block[: block.index(b"\n")], f"{path}, a line").at < since - _LATE_S:
                break
    return [event for event in reversed(events) if event.at >= since]


def append_events(path: Path, events: Sequence[AuditEvent]) -> None:
    """Events that the log has already are skipped, so that a crash neither loses one nor repeats one."""
    with explained(f"{path}: cannot be written", "Check its disk."), path.open("a+b") as log:
        if line := _last_whole_line(log):
            events = _after(_parse(line, f"{path}, last line"), events)
        for event in events:
            log.write(json.dumps({"version": _FORMAT.version, **to_json(event)}).encode() + b"\n")
        log.flush()
        os.fsync(log.fileno())


def _after(last: AuditEvent, events: Sequence[AuditEvent]) -> Sequence[AuditEvent]:
    if last in events:  # several threads log, so the times may be out of order
        return events[events.index(last) + 1 :]
    # The time counts too: if the log was missing when the service started, its numbers began at 1 again.
    return [event for event in events if event.number > last.number or event.at > last.at]


def _blocks_from_the_end(log: BinaryIO) -> Iterator[bytes]:
    """Each has only whole lines."""
    end, rest = log.seek(0, os.SEEK_END), b""
    while end:
        start = log.seek(max(0, end - _SEARCH_BYTES))
        data, end = log.read(end - start) + rest, start
        first = data.find(b"\n") + 1 if start else 0
        rest = data[:first]
        if block := data[first : data.rfind(b"\n") + 1]:
            yield block


def _last_whole_line(log: BinaryIO) -> bytes:
    """It reads only the end of the log, and removes an incomplete line there."""
    start, tail = log.seek(0, os.SEEK_END), b""
    while start and tail.count(b"\n") < 2:
        start = log.seek(max(0, start - _BLOCK_BYTES))
        tail = log.read()
    log.truncate(start + tail.rfind(b"\n") + 1)
    return tail.split(b"\n")[-2] if b"\n" in tail else b""


def _parse(line: bytes, place: str) -> AuditEvent:
    try:
        entry = json.loads(line)
        _FORMAT.require_readable(place, entry["version"])
        return from_json(AuditEvent, {"phase": None, **entry})  # gpufleet 0.1.0 logged no phase
    except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise UserError(f"{place}: damaged. Remove the line, or move the file away.") from error
