"""Count the events in one host's part of a saved kernel log, which may hold many boots in any order."""

from __future__ import annotations

from gpufleet.findings import Status
from gpufleet.health.kernel.entries import Entry, EventCounter, without_echoes
from gpufleet.health.kernel.lines import BOOT_S, Line
from gpufleet.health.kernel.log_reader import RECORDS_LOST, lost_before
from gpufleet.health.kernel.log_time import LogTime, is_before, later, only_seems_before
from gpufleet.health.kernel.rules import Event, Rule
from gpufleet.health.kernel.unknown import is_boot_noise


class HostLog:
    def __init__(self) -> None:
        self._sequence: int | None = None  # of its last record from /dev/kmsg
        self._counter = EventCounter()  # for the lines below the last start of a boot
        self._closed: dict[tuple[Rule, tuple[str, ...]], Entry] = {}
        self._last_boot: LogTime | None = None
        self._first_line: Line | None = None  # of the boot that the lines are below

    def add(self, event: Event, line: Line) -> None:
        if event.rule.normal_at_boot and self._is_normal(event.rule, line):
            return
        log_time = line.log_time
        if log_time and self._first_line and only_seems_before(log_time, line.uptime_s, self._last_boot):
            log_time = self._last_boot
        if event.is_recovery and not event.rule.needs_rearming and self._is_outdated(event, log_time):
            return
        entry = self._counter.add(event, line)
        if entry and entry.latest != log_time:
            entry.latest = log_time if entry.count == 1 else later(entry.latest, log_time)

    def add_unknown(self, error: Event, line: Line) -> None:
        if not is_boot_noise(line, self._uptime_s(line)):
            self.add(error, line)

    def check_sequence(self, record: Line, sequence: int) -> None:
        if self._sequence != sequence - 1 and (gap := lost_before(record, self._sequence)):
            self.add(RECORDS_LOST, gap)
        self._sequence = sequence

    def boot(self, log_time: LogTime | None, first_line: Line | None = None) -> None:
        """For journalctl's separator there is no `first_line`, because with -r the earlier boot is below it."""
        self._close()
        self._first_line = first_line
        self._last_boot = later(self._last_boot, log_time) or log_time or self._last_boot

    def _uptime_s(self, line: Line) -> float | None:
        """From the line itself, or else from the date of its boot's first line."""
        if (uptime_s := line.uptime_s) is not None or not self._first_line:
            return uptime_s
        start, log_time = self._first_line.log_time, line.log_time
        if not start or not log_time or start.calendar != log_time.calendar or log_time.seconds < start.seconds:
            return None
        return log_time.seconds - start.seconds

    def entries(self) -> tuple[list[Entry], list[Entry]]:
        """The entries that count, and those that are known to be from before the last boot."""
        self._close()
        current = [entry for entry in self._closed.values() if not is_before(entry.latest, self._last_boot)]
        earlier = [entry for entry in self._closed.values() if is_before(entry.latest, self._last_boot)]
        return without_echoes(current), without_echoes(earlier)

    def _is_outdated(self, recovery: Event, log_time: LogTime | None) -> bool:
        """A recovery that is older than the fault, as from a rotated file, does not end it."""
        return any(is_before(log_time, entry.latest) for entry in self._counter.ended_by(recovery))

    def _is_normal(self, rule: Rule, line: Line) -> bool:
        """If the log lacks the start of the boot, somebody has selected this line, so it still gives a warning."""
        uptime_s = self._uptime_s(line)
        is_during_boot = uptime_s is not None and uptime_s < BOOT_S
        return is_during_boot and (rule.status is Status.FAIL or self._first_line is not None)

    def _close(self) -> None:
        """If several boots had the same fault, keep that of the latest."""
        for entry in self._counter.entries():
            other = self._closed.setdefault(entry.key, entry)
            if other is not entry:
                last = self._closed[entry.key] = other if is_before(entry.latest, other.latest) else entry
                last.latest = later(entry.latest, other.latest)
        self._counter = EventCounter()
