"""Notice records that the kernel overwrote before they were read. A flood of messages can overwrite an Xid."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from gpufleet.findings import Action
from gpufleet.health import boot_state
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.rules import Event, Rule

_SUMMARY = "Records of the kernel log were lost, so a fault may have been missed"
RECORDS_LOST = Event(Rule("sequence-gap", "log-records-lost", _SUMMARY, Action.NONE), {})
_RECORDS_BETWEEN_WRITES = 100  # the smallest ring buffer holds more, so this delay never looks like a loss


class Bookmark:
    """Saves how far the agent has read, so that the next reader can find the records that nobody has read."""

    def __init__(self, file: Path, boot_id: str) -> None:
        self._file, self._boot_id = file, boot_id
        self._written: int | None = None

    def read(self) -> int | None:
        return boot_state.load_cache(self._file, self._boot_id, int)

    def move(self, sequence: int) -> None:
        if self._written is None or sequence >= self._written + _RECORDS_BETWEEN_WRITES:
            self._written = sequence
            with suppress(OSError):  # the disks check reports a full disk
                boot_state.save(self._file, self._boot_id, sequence)


def lost_before(line: Line, previous_sequence: int | None) -> Line | None:
    """A line of evidence if the sequence numbers of /dev/kmsg jump. Their restart at a boot is not a loss."""
    sequence = line.sequence
    if sequence is None or previous_sequence is None or sequence <= previous_sequence + 1:
        return None
    return line.with_message(f"Records {previous_sequence + 1} to {sequence - 1} are missing")
