"""Follow the kernel log of the running node."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gpufleet.common.files import bytes_of, explained
from gpufleet.errors import UserError
from gpufleet.findings import Finding, Status, unknown, worst_first
from gpufleet.health import boot_state
from gpufleet.health.kernel.entries import Entry, EventCounter, with_unknown_errors_merged, without_echoes
from gpufleet.health.kernel.lines import BOOT_S, Line
from gpufleet.health.kernel.log_reader import RECORDS_LOST, LogReader, lost_before
from gpufleet.health.kernel.privacy import masked
from gpufleet.health.kernel.rules import Event, load_rules
from gpufleet.health.kernel.unknown import is_boot_noise, load_unknown_errors
from gpufleet.health.settings import HealthSettings

_SOFT_FAULT_S = 3600
_NOTHING = -1
_RECORDS_BETWEEN_WRITES = 100  # the smallest ring buffer holds more, so this delay never looks like a loss


class _ClearMark(NamedTuple):
    position: int = _NOTHING
    at: float = 0

    @classmethod
    def from_json(cls, stored: Any) -> _ClearMark:
        return cls(int(stored["position"]), float(stored["at"]))


class KernelLog:
    """Threads may share it. With `save_state`, it keeps faults on disk, because the ring buffer loses them."""

    def __init__(self, settings: HealthSettings, save_state: bool = False) -> None:
        self._settings = settings
        self._save_state = save_state
        self._log_file = Path(settings.kernel_log)
        self._boot_id_file = Path(settings.procfs, "sys/kernel/random/boot_id")
        self._mark_file = Path(settings.state_dir, "cleared.json")
        self._faults_file = Path(settings.state_dir, "faults.json")
        self._position_file = Path(settings.state_dir, "kernel-log-position.json")
        self._lock = threading.RLock()
        self._rules, self._unknown_errors = load_rules(), load_unknown_errors()
        self._reader: LogReader | None = None
        self._reset("")

    @property
    def boot_id(self) -> str:
        try:
            return bytes_of(self._boot_id_file).decode().strip()
        except OSError:
            return ""

    def findings(self) -> list[Finding]:
        if "kernel-log" in self._settings.skip:
            return []
        with self._lock:
            problems = self._update()
            entries = without_echoes([entry for entry in self._counter.entries() if self._still_counts(entry)])
            return worst_first([*map(self._finding, with_unknown_errors_merged(entries)), *problems])

    def position(self) -> str:
        """How far the log has been judged. Pass it to `clear`, and the faults that came later still count."""
        with self._lock:
            return f"{self._boot_id}:{self._position}"

    def clear(self, position: str | None = None) -> None:
        """Record that an admin has fixed the faults up to this position, so that they no longer count."""
        with self._lock:
            self._update()
            boot_id, _, number = (position or self.position()).rpartition(":")
            if boot_id != self.boot_id or not number.lstrip("-").isdecimal():
                return
            mark = self._mark(boot_id)
            if position is None or not mark.at or int(number) > mark.position:
                with explained(f"{self._mark_file}: cannot be written", "Run this as root."):
                    boot_state.save(self._mark_file, boot_id, _ClearMark(int(number), time.time())._asdict())

    def cleared_at(self) -> float:
        return self._mark(self.boot_id).at

    def _mark(self, boot_id: str) -> _ClearMark:
        return boot_state.load(self._mark_file, boot_id, _ClearMark.from_json) or _ClearMark()

    def _reset(self, boot_id: str) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None
        self._boot_id = boot_id
        self._booted_at = boot_state.booted_at()
        self._saved_position: int | None = None
        self._counter = EventCounter()
        self._position = self._cleared = _NOTHING
        self._saved_lines: list[str] | None = None
        self._has_saved = False

    def _update(self) -> list[Finding]:
        """Return a finding for each step that failed. A damaged state file must not hide a new fault."""
        problems = []
        if (boot_id := self.boot_id) != self._boot_id:
            self._reset(boot_id)
        for step in (self._load_state, self._read, self._write_state):
            try:
                step()
            except UserError as error:
                problems.append(unknown("kernel-log", str(error)))
        return problems

    def _load_state(self) -> None:
        cleared = self._mark(self._boot_id).position
        if cleared > self._cleared:
            self._cleared = cleared
            self._counter.forget(cleared)
        if self._saved_lines is None:
            saved = boot_state.load(self._faults_file, self._boot_id, lambda lines: list(map(str.strip, lines)))
            self._saved_lines = saved or []

    def _read(self) -> None:
        try:
            if self._reader and self._reader.was_replaced():
                self._reset(self._boot_id)
                with suppress(UserError):
                    self._load_state()
            self._reader = self._reader or LogReader(self._log_file)
            for text in self._reader.new_lines():
                if not text.startswith(" "):  # /dev/kmsg indents a record's properties
                    self._take(Line(text))
        except OSError as error:
            fix = "Run this as root" if isinstance(error, PermissionError) else "Check health_kernel_log"
            raise UserError(f"{self._log_file} cannot be read: {error.strerror}. {fix}.") from error

    def _take(self, line: Line) -> None:
        sequence = line.sequence
        if sequence is None and line.starts_a_boot:  # a syslog file spans boots
            self._counter = EventCounter()
        if sequence is not None and self._position == _NOTHING:
            for kept in map(Line, self._saved_lines or ()):
                if kept.sequence is not None and kept.sequence < sequence:
                    self._count(kept, kept.sequence)
        is_first = self._position == _NOTHING  # then the agent's saved position shows which records nobody has read
        previous = boot_state.load_cache(self._position_file, self._boot_id, int) if is_first else self._position
        if gap := lost_before(line, previous):
            self._add([RECORDS_LOST], gap, gap.sequence or 0)
        self._position = self._position + 1 if sequence is None else sequence
        self._count(line, self._position)

    def _count(self, line: Line, position: int) -> None:
        if events := self._rules.events(line.message):
            is_up = (line.uptime_s or 0) >= BOOT_S
            self._add([event for event in events if is_up or not event.rule.normal_at_boot], line, position)
        elif line.is_from_kernel and (error := self._unknown_errors.event(line)):
            self._add([] if is_boot_noise(line, line.uptime_s) else [error], line, position)

    def _add(self, events: list[Event], line: Line, position: int) -> None:
        if position > self._cleared:
            for event in events:
                self._counter.add(Event(event.rule.on_a_live_node, event.subject, event.is_recovery), line, position)

    def _write_state(self) -> None:
        if not self._save_state or self._saved_lines is None or self._position == _NOTHING:
            return
        if self._saved_position is None or self._position >= self._saved_position + _RECORDS_BETWEEN_WRITES:
            self._saved_position = self._position
            with suppress(OSError):  # the disks check reports a full disk
                boot_state.save(self._position_file, self._boot_id, self._position)
        lasting = [entry for entry in self._counter.entries() if entry.rule.is_lasting]
        # Save the first line, so that repeats do not rewrite the file. If an admin has cleared it, save the last.
        lines = [entry.first if (Line(entry.first).sequence or 0) > self._cleared else entry.last for entry in lasting]
        lines = list(map(masked, lines))  # any user can read the file
        may_be_of_an_earlier_boot = not self._has_saved and self._faults_file.exists()
        if lines != self._saved_lines or may_be_of_an_earlier_boot:
            with suppress(OSError):  # the disks check reports a full disk
                boot_state.save(self._faults_file, self._boot_id, lines)
                self._saved_lines, self._has_saved = lines, True

    def _still_counts(self, entry: Entry) -> bool:
        if entry.rule.is_lasting or entry.uptime_s is None:
            return True
        lifetime_s = _SOFT_FAULT_S if entry.rule.status is Status.FAIL else self._settings.log_warning_hours * 3600
        return time.monotonic() - entry.uptime_s < lifetime_s

    def _finding(self, entry: Entry) -> Finding:
        logged_at = None if entry.uptime_s is None else round(self._booted_at + entry.uptime_s)
        return replace(entry.finding(), logged_at=logged_at)
