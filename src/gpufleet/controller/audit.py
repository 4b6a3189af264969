"""The audit log: one line of JSON for each thing that happened, only ever appended to."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.errors import UserError

VERSION = 1


def read_events(path: Path) -> Iterator[AuditEvent]:
    """A last line without its end is a write that was cut off, which `append_events` repeats."""
    try:
        with path.open("rb") as log:
            for number, line in enumerate(log, start=1):
                if line.endswith(b"\n"):
                    yield _parse(line, f"{path}, line {number}")
    except FileNotFoundError:
        return
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check its permissions.") from error


def append_events(path: Path, events: Sequence[AuditEvent]) -> None:
    """Events that the log has already are skipped, so that a crash neither loses one nor repeats one."""
    lines = [json.dumps({"version": VERSION, **event.to_json()}).encode() + b"\n" for event in events]
    try:
        with path.open("a+b") as log:
            log.seek(0)
            content = log.read()
            whole_lines = content[: content.rfind(b"\n") + 1]
            log.truncate(len(whole_lines))
            log.writelines(line for line in lines if line not in whole_lines)
            log.flush()
            os.fsync(log.fileno())
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror}. Check its disk.") from error


def _parse(line: bytes, place: str) -> AuditEvent:
    try:
        entry = json.loads(line)
        if entry["version"] > VERSION:
            raise UserError(
                f"{place}: version {entry['version']} is newer than this gpufleet reads ({VERSION}). Upgrade gpufleet."
            )
        return AuditEvent.from_json(entry)
    except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise UserError(f"{place}: damaged. Remove the line, or move the file away.") from error
