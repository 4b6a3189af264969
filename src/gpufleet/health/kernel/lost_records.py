"""Notice records that the kernel overwrote before they were read. A flood of messages can bury an Xid."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from gpufleet.errors import UserError
from gpufleet.findings import Action
from gpufleet.health import boot_state
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.rules import Event, Rule

_SUMMARY = "Records of the kernel log were lost, so a fault may have gone unseen"
RECORDS_LOST = Event(Rule("sequence-gap", "log-records-lost", _SUMMARY, Action.NONE), {})
_RECORDS_BETWEEN_WRITES = 100  # the smallest ring buffer holds more, so the lag never looks like a loss


class Bookmark:
    """How far the service has read, so that the next reader can tell what nobody saw."""

    def __init__(self, file: Path, boot_id: str) -> None:
        self._file, self._boot_id = file, boot_id
        self._written: int | None = None

    def read(self) -> int | None:
        with suppress(UserError):  # the service will write it anew
            return boot_state.load(self._file, self._boot_id, int)
        return None

    def move(self, sequence: int) -> None:
        if self._written is None or sequence >= self._written + _RECORDS_BETWEEN_WRITES:
            self._written = sequence
            with suppress(OSError):  # a full disk has a check of its own
                boot_state.save(self._file, self._boot_id, sequence)


def lost_before(line: Line, previous_sequence: int | None) -> Line | None:
    """The evidence, if /dev/kmsg's numbers jump. They start again at a boot, which is no gap."""
    sequence = line.sequence
    if sequence is None or previous_sequence is None or sequence <= previous_sequence + 1:
        return None
    return line.with_message(f"Records {previous_sequence + 1} to {sequence - 1} are missing")
