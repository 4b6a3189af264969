"""Judge a saved kernel log, line by line. It may hold many hosts and many boots, in any order."""

from __future__ import annotations

import re
from collections import defaultdict

from gpufleet.findings import Finding, unknown
from gpufleet.health.kernel.host_log import HostLog
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.log_time import later
from gpufleet.health.kernel.rules import load_rules
from gpufleet.health.kernel.saved_findings import findings_of
from gpufleet.health.kernel.unknown import load_unknown_errors

_RULES = ("-" * 15, "-" * 16)  # above and below a host's name, from clush -b and from dshbak
_TITLE = re.compile(  # from head and tail, ansible or pssh
    r"==> (.+) <==$|(\S+) \| [A-Z]+ \| rc=\d+ >>$|\[\d+\] [\d:]{8} \[SUCCESS\] (\S+)$"
)
_NO_ANSWER = re.compile(
    r"\S+: (?:ssh: |dmesg: read kernel buffer failed)|(?:clush|pdsh@\S+): \S+.* (?:exited with|command timeout)"
    r"|\S+ \| (?:UNREACHABLE!|FAILED)|\[\d+\] [\d:]{8} \[FAILURE\] "
)
_NAMELESS = {(), ("localhost",), ("localhost.localdomain",)}
_MAX_NO_ANSWERS, _MAX_LINE = 5, 1000


class SavedLog:
    def __init__(self) -> None:
        self._rules, self._unknown_errors = load_rules(), load_unknown_errors()
        self._hosts: dict[tuple[str, ...], HostLog] = defaultdict(HostLog)
        self._first_names: tuple[str, ...] = ()
        self._has_many_hosts = False
        self._title = ""  # above the lines that follow
        self._last_texts = ("", "")  # of the lines that are not the kernel's
        self._last_line: Line | None = None
        self._above_separator: Line | None = None  # until a line below it shows whose boot it was
        self._no_answers: list[str] = []
        self.lines = 0

    def take(self, text: str) -> bool:
        """False if the line is not the kernel's."""
        line = self._continued(text) if text[:6] == "NVRM: " else Line(text)
        events = self._rules.events(line.message)
        starts_a_boot = line.message[:1] in "L-" and line.starts_a_boot  # the first letter spares most lines the call
        if not (line.is_from_kernel or events or starts_a_boot):
            self._take_other(text)
            return False
        self.lines += 1
        if starts_a_boot and line.message.startswith("-- "):
            self._above_separator = self._last_line
            return True
        if not self._has_many_hosts and line.host_names and line.host_names != self._first_names:
            self._has_many_hosts = bool(self._first_names) or line.is_from_many
            self._first_names = line.host_names
        if self._above_separator:
            self._cross_separator(self._above_separator, line)
        if starts_a_boot:
            names = self._names(line)  # lines without a name may be from several hosts, so their boots void nothing
            self._hosts[names].boot(None if names in _NAMELESS else line.log_time, line)
        if line.sequence is not None:
            self._hosts[self._names(line)].follow(line)
        for event in events:
            self._hosts[self._names(line)].add(event, line)
        if not events and (error := self._unknown_errors.event(line)):
            self._hosts[self._names(line)].add_unknown(error, line)
        self._last_line = line
        return True

    def findings(self) -> list[Finding]:
        names_hosts = self._has_many_hosts or bool(self._title)
        logs = [(names[-1] if names and names_hosts else "", log) for names, log in self._hosts.items()]
        unanswered = [unknown("input", "Not every host gave its log", *self._no_answers)]
        return findings_of(logs) + (unanswered if self._no_answers else [])

    def _continued(self, text: str) -> Line:
        """Only the first line of the driver's longer messages has a time and a host. An Xid is never such a rest."""
        above = self._last_line
        if above and above.message.startswith("NVRM: ") and not text.startswith("NVRM: Xid"):
            return above.with_message(text)
        return Line(text)

    def _names(self, line: Line) -> tuple[str, ...]:
        names = line.host_names
        if len(names) > 1 and names[:1] in _NAMELESS:
            return names[1:]
        return (self._title,) if self._title and names in _NAMELESS else names

    def _cross_separator(self, above: Line, line: Line) -> None:
        """journalctl also writes one between the lines of two hosts, and with -r the later boot is above it."""
        names = self._names(line)
        if names in _NAMELESS:  # a host may be localhost until its root file system is mounted
            return
        self._above_separator = None
        if self._names(above) == names:
            self._hosts[names].boot(later(above.log_time, line.log_time))

    def _take_other(self, text: str) -> None:
        if _NO_ANSWER.match(text) and len(self._no_answers) < _MAX_NO_ANSWERS:
            self._no_answers.append(text[:_MAX_LINE])
        if text == self._last_texts[0] and text in _RULES:
            self._start_section(self._last_texts[1])
        elif title := _TITLE.match(text):
            self._start_section(title[1] or title[2] or title[3])
        self._last_texts = (self._last_texts[1], text)

    def _start_section(self, title: str) -> None:
        self._title = title
        self._last_line = self._above_separator = None
