"""Read /dev/kmsg, or a file that grows, without ever blocking.

Also notice records that the kernel overwrote before they were read. A flood of messages can overwrite an Xid.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from gpufleet.findings import Action
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.rules import Event, Rule

_CHUNK_BYTES = 65536

_SUMMARY = "Records of the kernel log were lost, so a fault may have been missed"
RECORDS_LOST = Event(Rule("sequence-gap", "log-records-lost", _SUMMARY, Action.NONE), {})


class LogReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        self._unfinished = b""

    def new_lines(self) -> Iterator[str]:
        while True:
            try:
                chunk = self._file.read(_CHUNK_BYTES)
            except BrokenPipeError:  # records were overwritten, which the next one's sequence number will show
                continue
            if not chunk:
                return
            *lines, self._unfinished = (self._unfinished[:_CHUNK_BYTES] + chunk).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)

    def was_replaced(self) -> bool:
        now = self._path.stat()
        if not os.path.samestat(now, os.fstat(self._file.fileno())):
            return True
        return stat.S_ISREG(now.st_mode) and now.st_size < self._file.tell()

    def close(self) -> None:
        self._file.close()


def lost_before(line: Line, previous_sequence: int | None) -> Line | None:
    """A line of evidence if the sequence numbers of /dev/kmsg jump. Their restart at a boot is not a loss."""
    sequence = line.sequence
    if sequence is None or previous_sequence is None or sequence <= previous_sequence + 1:
        return None
    return line.with_message(f"Records {previous_sequence + 1} to {sequence - 1} are missing")
