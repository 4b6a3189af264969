"""Count the repeats of each fault in a kernel log, in bounded memory, so that each fault gives one finding."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gpufleet.findings import Finding, Status, make_finding
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.log_time import LogTime
from gpufleet.health.kernel.rules import Event, Rule
from gpufleet.health.kernel.unknown import UNKNOWN_ERROR

_MAX_SUBJECTS = 100  # for each rule
_MAX_SUBJECTS_OF_A_WARNING = 20
_OTHERS = ("(and others)",)
_MAX_RULES = 300
_MAX_LINE = 1000
_MAX_EXAMPLES = _MAX_SUBJECTS_OF_A_WARNING + 1
_MAX_EXAMPLE = 380  # leaves room for a count in a line of evidence


@dataclass
class Entry:
    """All the lines of one rule about one subject, such as a GPU or a disk."""

    rule: Rule
    subject: Mapping[str, str]
    first: str
    last: str = ""
    count: int = 0
    position: int = -1  # of the last line that counted, or -1 while the rule needs more lines
    latest: LogTime | None = None  # in a saved log, whose last line need not be its newest
    is_armed: bool = True
    recent: deque[float] | None = None
    examples: tuple[str, ...] = ()  # the evidence, where several entries were merged into this one

    @property
    def key(self) -> tuple[Rule, tuple[str, ...]]:
        return self.rule, tuple(self.subject.values())

    @property
    def uptime_s(self) -> float | None:
        return Line(self.last).uptime_s

    def add(self, line: Line, position: int) -> None:
        if not self.is_armed:
            return
        self.is_armed = not self.rule.needs_rearming
        self.count += 1
        if self.rule.times == 1 or self._completes_a_burst(line.seconds):
            self.last, self.position = line.text[:_MAX_LINE], position

    def _completes_a_burst(self, seconds: float) -> bool:
        self.recent = self.recent or deque()
        self.recent.append(seconds)
        if len(self.recent) < self.rule.times:
            return False
        return abs(seconds - self.recent.popleft()) <= self.rule.within_s

    def finding(self) -> Finding:
        rule = self.rule
        summary = " ".join(rule.summary.format(**self.subject).split()) + _times(self.count)
        soft = rule.status is Status.FAIL and not rule.is_lasting
        evidence = self.examples or dict.fromkeys([self.first, self.last])
        return make_finding(rule.check, rule.status, summary, rule.action, *evidence, soft=soft)


class EventCounter:
    def __init__(self) -> None:
        self._entries: dict[Rule, dict[tuple[str, ...], Entry]] = {}

    def add(self, event: Event, line: Line, position: int = 0) -> Entry | None:
        rule, key = event.rule, tuple(event.subject.values())
        if event.is_recovery:
            self._recover(event)
            return None
        entries = self._entries.get(rule)
        if entries is None:
            if len(self._entries) >= _MAX_RULES and rule.status is not Status.FAIL:
                return None  # a flood of different unlisted Xids
            entries = self._entries[rule] = {}
        entry = entries.get(key) or self._new_entry(entries, event, line)
        entry.add(line, position)
        return entry

    @staticmethod
    def _new_entry(entries: dict[tuple[str, ...], Entry], event: Event, line: Line) -> Entry:
        """When there are too many, a failure takes the place of the oldest. Further warnings share one entry."""
        rule, subject = event.rule, event.subject
        if len(entries) >= _MAX_SUBJECTS_OF_A_WARNING and rule.is_single_warning:
            if _OTHERS not in entries:
                entries[_OTHERS] = Entry(rule, dict.fromkeys(subject, _OTHERS[0]), line.text[:_MAX_LINE])
            return entries[_OTHERS]
        if len(entries) >= _MAX_SUBJECTS:
            del entries[next(iter(entries))]
        entry = entries[tuple(subject.values())] = Entry(rule, subject, line.text[:_MAX_LINE])
        return entry

    def ended_by(self, recovery: Event) -> list[Entry]:
        key = tuple(recovery.subject.values())
        same_name = (entries for rule, entries in self._entries.items() if rule.name == recovery.rule.name)
        return [entries[key] for entries in same_name if key in entries]

    def _recover(self, recovery: Event) -> None:
        for entry in self.ended_by(recovery):
            rule, key = entry.key
            if rule.needs_rearming:
                entry.is_armed = True
            else:
                del self._entries[rule][key]

    def forget(self, position: int) -> None:
        """Drop what has not happened again since that position."""
        for entries in self._entries.values():
            for key in [key for key, entry in entries.items() if entry.position <= position]:
                del entries[key]

    def entries(self) -> list[Entry]:
        return [entry for entries in self._entries.values() for entry in entries.values() if entry.position >= 0]


def without_echoes(entries: list[Entry]) -> list[Entry]:
    """Apply `echo_of`. An entry without a subject is dropped if the other rule has any entry."""
    if not any(entry.rule.echo_of for entry in entries):
        return entries
    reported = {(entry.rule.name, *entry.subject.values()) for entry in entries}
    reported |= {(entry.rule.name,) for entry in entries}
    return [
        entry
        for entry in entries
        if all((name, *entry.subject.values()) not in reported for name in entry.rule.echo_of)
    ]


def with_unknown_errors_merged(entries: list[Entry]) -> list[Entry]:
    """The errors that no rule knows become one entry, with an example of each kind."""
    known = [entry for entry in entries if entry.rule is not UNKNOWN_ERROR]
    unknown = [entry for entry in entries if entry.rule is UNKNOWN_ERROR]
    if not unknown:
        return known
    examples = tuple(entry.last[:_MAX_EXAMPLE] + _times(entry.count) for entry in unknown[-_MAX_EXAMPLES:])
    newest = max(unknown, key=lambda entry: entry.position)
    return [*known, replace(newest, count=sum(entry.count for entry in unknown), examples=examples)]


def _times(count: int) -> str:
    return f" ({count} times)" if count > 1 else ""
