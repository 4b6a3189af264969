"""One host's part of a saved kernel log, which may hold many boots in any order."""

from __future__ import annotations

from gpufleet.findings import Status
from gpufleet.health.kernel.gaps import RECORDS_LOST, gap_before
from gpufleet.health.kernel.lines import BOOT_S, Line
from gpufleet.health.kernel.moment import Moment, is_before, later, only_seems_before
from gpufleet.health.kernel.rules import Event, Rule
from gpufleet.health.kernel.tally import Entry, Tally, without_echoes
from gpufleet.health.kernel.unknown import is_noise_of_a_boot


class HostLog:
    def __init__(self) -> None:
        self._sequence: int | None = None  # of its last record from /dev/kmsg
        self._tally = Tally()  # of the lines since the last that spoke of a boot
        self._closed: dict[tuple[Rule, tuple[str, ...]], Entry] = {}
        self._last_boot: Moment | None = None
        self._first_line: Line | None = None  # of the boot that the lines are below

    def add(self, event: Event, line: Line) -> None:
        if event.rule.normal_at_boot and self._is_normal(event.rule, line):
            return
        moment = line.moment
        if moment and self._first_line and only_seems_before(moment, line.uptime_s, self._last_boot):
            moment = self._last_boot
        if event.is_recovery and not event.rule.needs_rearming and self._is_outdated(event, moment):
            return
        entry = self._tally.add(event, line)
        if entry and entry.latest != moment:
            entry.latest = moment if entry.count == 1 else later(entry.latest, moment)

    def add_unknown(self, error: Event, line: Line) -> None:
        if not is_noise_of_a_boot(line, self._uptime_s(line)):
            self.add(error, line)

    def follow(self, record: Line) -> None:
        if gap := gap_before(record, self._sequence):
            self.add(RECORDS_LOST, gap)
        self._sequence = record.sequence

    def boot(self, moment: Moment | None, first_line: Line | None = None) -> None:
        """There is no first line at journalctl's separator, which with -r has the earlier boot below it."""
        self._close()
        self._first_line = first_line
        self._last_boot = later(self._last_boot, moment) or moment or self._last_boot

    def _uptime_s(self, line: Line) -> float | None:
        """By the line itself, or by the date of its boot's first line."""
        if (uptime_s := line.uptime_s) is not None or not self._first_line:
            return uptime_s
        start, moment = self._first_line.moment, line.moment
        if not start or not moment or start.calendar != moment.calendar or moment.seconds < start.seconds:
            return None
        return moment.seconds - start.seconds

    def entries(self) -> tuple[list[Entry], list[Entry]]:
        """Those that count, and those that are known to be from before the last boot."""
        self._close()
        current = [entry for entry in self._closed.values() if not is_before(entry.latest, self._last_boot)]
        earlier = [entry for entry in self._closed.values() if is_before(entry.latest, self._last_boot)]
        return without_echoes(current), without_echoes(earlier)

    def _is_outdated(self, recovery: Event, moment: Moment | None) -> bool:
        """One from an older file ends nothing."""
        return any(is_before(moment, entry.latest) for entry in self._tally.ended_by(recovery))

    def _is_normal(self, rule: Rule, line: Line) -> bool:
        """Without the boot's start, the line was picked out by somebody who wants to hear about it."""
        uptime_s = self._uptime_s(line)
        is_during_boot = uptime_s is not None and uptime_s < BOOT_S
        return is_during_boot and (rule.status is Status.FAIL or self._first_line is not None)

    def _close(self) -> None:
        """Of a fault that several boots had, the last is kept."""
        for entry in self._tally.entries():
            rival = self._closed.setdefault(entry.key, entry)
            if rival is not entry:
                last = self._closed[entry.key] = rival if is_before(entry.latest, rival.latest) else entry
                last.latest = later(entry.latest, rival.latest)
        self._tally = Tally()
