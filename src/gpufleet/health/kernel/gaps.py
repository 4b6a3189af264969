"""Notice records that the kernel overwrote before they were read. A flood of messages can bury an Xid."""

from __future__ import annotations

from gpufleet.findings import Action
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.rules import Event, Rule

_SUMMARY = "Records of the kernel log were lost, so a fault may have gone unseen"
RECORDS_LOST = Event(Rule("sequence-gap", "log-records-lost", _SUMMARY, Action.NONE), {})


def gap_before(line: Line, previous_sequence: int) -> Line | None:
    """The evidence, if /dev/kmsg's numbers jump. They start again at a boot, which is no gap."""
    sequence = line.sequence
    if sequence is None or sequence <= previous_sequence + 1:
        return None
    return line.with_message(f"Records {previous_sequence + 1} to {sequence - 1} are missing")
