"""Judge a saved kernel log, line by line. It may hold many hosts and many boots, in any order."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status, make_finding, one_line, unknown, warn
from gpufleet.health.kernel.entries import Entry, with_unknown_errors_merged
from gpufleet.health.kernel.host_log import HostLog
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.log_time import later
from gpufleet.health.kernel.rules import Rule, load_rules
from gpufleet.health.kernel.unknown import load_unknown_errors
from gpufleet.health.parse.host_titles import HostTitles

_NO_ANSWER = re.compile(
    r"\S+ (?:(?<=\S: )(?:ssh: |dmesg: read kernel buffer failed)|\| (?:UNREACHABLE!|FAILED))"
    r"|(?:clush|pdsh@\S+): \S+.* (?:exited with|command timeout)|\[\d+\] [\d:]{8} \[FAILURE\] "
)
_NAMELESS = {(), ("localhost",), ("localhost.localdomain",)}
_MAX_NO_ANSWERS, _MAX_LINE = 5, 1000

_MAX_EARLIER_FAULTS = 20
_MAX_WARNINGS = 50
_MAX_LABEL = 100


class SavedLog:
    def __init__(self) -> None:
        self._rules, self._unknown_errors = load_rules(), load_unknown_errors()
        self._hosts: dict[tuple[str, ...], HostLog] = defaultdict(HostLog)
        self._first_names: tuple[str, ...] = ()
        self._has_many_hosts = False
        self._titles = HostTitles()
        self._last_line: Line | None = None
        self._above_separator: Line | None = None  # kept until a line below it shows which host has booted
        self._no_answers: list[str] = []
        self.lines = 0

    def take(self, text: str) -> bool:
        """False if the line is not the kernel's. This runs for every line of a long log, so it avoids calls."""
        line = self._continued(text) if text[:6] == "NVRM: " else Line(text)
        message = line.message
        events = self._rules.events(message)
        starts_a_boot = message[:1] in "L-" and line.starts_a_boot
        if not (line.is_from_kernel or events or starts_a_boot):
            self._take_other(text)
            return False
        self.lines += 1
        if starts_a_boot and message.startswith("-- "):
            self._above_separator = self._last_line
            return True
        names = line.host_names
        is_one_of_many_hosts = self._has_many_hosts and len(names) == 1  # then the line shows nothing new
        if self._titles.current or self._above_separator or (names and not is_one_of_many_hosts):
            names = self._note_host(line)
        if starts_a_boot:  # lines without a name may be from several hosts, so their boots end no fault
            self._hosts[names].boot(None if names in _NAMELESS else line.log_time, line)
        if line.sequence is not None:
            self._hosts[names].check_sequence(line, line.sequence)
        for event in events:
            self._hosts[names].add(event, line)
        if not events and (error := self._unknown_errors.event(line)):
            self._hosts[names].add_unknown(error, line)
        self._last_line = line
        return True

    def findings(self) -> list[Finding]:
        names_hosts = self._has_many_hosts or bool(self._titles.current)
        logs = [(names[-1] if names and names_hosts else "", log) for names, log in self._hosts.items()]
        unanswered = [unknown("input", "Not every host gave its log", *self._no_answers)]
        return _findings_of(logs) + (unanswered if self._no_answers else [])

    def _continued(self, text: str) -> Line:
        """In a driver message of several lines, only the first has a time and a host. An Xid is always a first line."""
        above = self._last_line
        if above and above.message.startswith("NVRM: ") and not text.startswith("NVRM: Xid"):
            return above.with_message(text)
        return Line(text)

    def _note_host(self, line: Line) -> tuple[str, ...]:
        """Return the names of the line's host, and note what the line shows about the log's hosts and boots."""
        if not self._has_many_hosts and line.host_names and line.host_names != self._first_names:
            self._has_many_hosts = bool(self._first_names) or line.is_from_many
            self._first_names = line.host_names
        names = self._names(line) if self._titles.current or len(line.host_names) > 1 else line.host_names
        # A host may be localhost until its root file system is mounted.
        if self._above_separator and names not in _NAMELESS:
            above, self._above_separator = self._above_separator, None
            if self._names(above) == names:  # journalctl also writes a separator between the lines of two hosts
                self._hosts[names].boot(later(above.log_time, line.log_time))  # with -r, the later boot is above
        return names

    def _names(self, line: Line) -> tuple[str, ...]:
        names, title = line.host_names, self._titles.current
        if len(names) > 1 and names[:1] in _NAMELESS:
            return names[1:]
        return (title,) if title and names in _NAMELESS else names

    def _take_other(self, text: str) -> None:
        if _NO_ANSWER.match(text) and len(self._no_answers) < _MAX_NO_ANSWERS:
            self._no_answers.append(text[:_MAX_LINE])
        if self._titles.take(text):
            self._last_line = self._above_separator = None


class _HostEntry(NamedTuple):
    host: str  # empty if the log does not name it
    entry: Entry


def _findings_of(logs: Sequence[tuple[str, HostLog]]) -> list[Finding]:
    """Each host's failure is a finding. A warning that several hosts share is shown once."""
    current: list[_HostEntry] = []
    earlier: list[_HostEntry] = []
    for host, log in logs:
        counting, before_boot = log.entries()
        current += [_HostEntry(host, entry) for entry in counting]
        earlier += [_HostEntry(host, entry) for entry in before_boot]
    failures = [_named([host], entry.finding()) for host, entry in current if entry.rule.status is Status.FAIL]
    warnings = _shared([each for each in current if each.entry.rule.status is not Status.FAIL])
    return [*failures, *_not_ended_by_a_boot(earlier), *_up_to_a_limit(warnings), *_ended_by_a_boot(earlier)]


def _up_to_a_limit(warnings: Iterator[tuple[tuple[str, ...], Entry]]) -> Iterator[Finding]:
    """The limit is for each rule, so that a flood of one hides no other."""
    seen: Counter[Rule] = Counter()
    for hosts, entry in warnings:
        seen[entry.rule] += 1
        if seen[entry.rule] <= _MAX_WARNINGS:
            yield _named(hosts, entry.finding())
    for rule, count in seen.items():
        if count > _MAX_WARNINGS:
            more = counted(count - _MAX_WARNINGS, "more warning")
            yield warn(rule.check, f"{more} of the rule {rule.name}. Give the logs of fewer hosts", rule.action)


def _shared(warnings: list[_HostEntry]) -> Iterator[tuple[tuple[str, ...], Entry]]:
    by_hosts: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for group in grouped((each.entry.key, each) for each in warnings).values():
        hosts, entries = zip(*group)
        merged = entries[0]
        if len(entries) > 1:
            merged = replace(merged, count=sum(entry.count for entry in entries), last=entries[-1].last)
        by_hosts[hosts].append(merged)
    for hosts, theirs in by_hosts.items():
        yield from ((hosts, entry) for entry in with_unknown_errors_merged(theirs))


def _outlasts_a_boot(rule: Rule) -> bool:
    return rule.outlasts_boot or (rule.is_lasting and rule.action is Action.REPAIR)


def _not_ended_by_a_boot(earlier: list[_HostEntry]) -> Iterator[Finding]:
    """They only warn, since the host may have been repaired while it was down."""
    for host, entry in earlier:
        if _outlasts_a_boot(entry.rule):
            found = entry.finding()
            action = Action.REPAIR if found.action is Action.REPAIR else Action.NONE
            yield _named([host], warn(found.check, f"Before the last boot: {found.summary}", action, *found.evidence))


def _ended_by_a_boot(earlier: list[_HostEntry]) -> Iterator[Finding]:
    ended = [each for each in earlier if not _outlasts_a_boot(each.entry.rule)]
    ended.sort(key=lambda each: each.entry.rule.status is not Status.FAIL)
    if ended:
        evidence = [_named([host], entry.finding()).summary for host, entry in ended[:_MAX_EARLIER_FAULTS]]
        summary = "Faults from before the last boot are not counted"
        yield make_finding("kernel-log", Status.OK, summary, Action.NONE, *dict.fromkeys(evidence))


def _named(hosts: Sequence[str], finding: Finding) -> Finding:
    named = list(filter(None, hosts))
    if not named:
        return finding
    label = fold(named)
    if len(label) > _MAX_LABEL:
        label = named[0][:_MAX_LABEL] + (f" and {counted(len(named) - 1, 'other host')}" if named[1:] else "")
    return replace(finding, summary=one_line(f"{label}: {finding.summary}"))
