"""Judge a job's log line by line, with a limited amount of memory."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence

from gpufleet.findings import Action, Finding, Status, make_finding, unknown, worst_first
from gpufleet.jobs.log_analysis.events import Event
from gpufleet.jobs.log_analysis.line_block import LineBlock
from gpufleet.jobs.log_analysis.outcome import LogOutcome, RuleHit, outcome_of, without_blame_for_symptoms
from gpufleet.jobs.log_analysis.scanner import Scanner
from gpufleet.jobs.log_analysis.tracebacks import TRACEBACK
from gpufleet.jobs.log_rules import Kind

START_WORDS = "=== Job "
START = re.compile(  # the shipped job scripts write this line when they append to a log
    rf"{START_WORDS}(?P<job>[0-9]{{1,10}}) starts at (?P<time>[0-9]{{4}}-(?:0[1-9]|1[0-2])-\S+) ==="
)

_LONGEST_LINE = 2000  # characters; the middle of a longer line is left out
_BLOCK_CHARACTERS = 2**18
_LINES_AFTER_A_CRASH = 40  # a launcher and the script may print this many after the program has failed
_EARLIER_RUNS = 5
_SYSLOG = re.compile(r"\d\d:\d\d:\d\d\S{0,20} \S{1,80} [\w./@()-]{1,80}(?:\[\d+\])?: ")


class JobLog:
    """Only the last run in the log is judged. `source` is the log's name in the evidence."""

    def __init__(self, source: str = "") -> None:
        self.lines = 0
        self._source = f"{source}: " if source else ""
        self._start = ""  # the line with which the last run begins, if it follows others
        self._earlier: deque[Scanner] = deque(maxlen=_EARLIER_RUNS)
        self._outcome: LogOutcome | None = None
        self._begin_run()

    def take(self, line: str) -> None:
        self.lines += 1
        if len(line) > _LONGEST_LINE:
            line = f"{line[: _LONGEST_LINE // 2]} ... {line[-_LONGEST_LINE // 2 :]}"
        self._unread.append(line)
        self._room -= len(line) + 16  # short lines cost more than their text
        if START_WORDS in line and (start := START.search(line)):
            self._read()
            if self._scanner.events:
                self._earlier.append(self._scanner)
            self._start = start[0]
            self._begin_run()
        elif self._room < 0:
            self._read()

    @property
    def outcome(self) -> LogOutcome:
        self._read()
        self._outcome = self._outcome or outcome_of(self._scanner, self._source)
        return self._outcome

    def ends_in_crash(self) -> bool:
        """Whether the program certainly crashed. Slurm may still show exit code 0, if the script continued."""
        errors = [event for event in self.outcome.errors if event.kind not in (Kind.ECHO, Kind.STOP)]
        near_the_end = (self._block.last_number if self._block else 0) - _LINES_AFTER_A_CRASH
        return any(
            self._scanner.shows_training or not each.sign.until or (each.is_final and each.number >= near_the_end)
            for each in errors
        )

    def findings(self, is_alone: bool) -> list[Finding] | None:
        """None if this is not a job's log. If the file has other content too (not `is_alone`), only crashes count."""
        outcome, is_certain = self.outcome, self._scanner.shows_training or bool(self._start)
        hits, errors = outcome.hits, outcome.errors
        if not is_certain:
            errors = [event for event in errors if event.kind is not Kind.COMPLAINT or TRACEBACK in event.text]
        if not is_certain and not is_alone:
            errors = [event for event in errors if _is_job_crash(event)]
            hits = [hit for hit in hits if hit.rule.status is Status.FAIL or not _is_syslog(hit.finding.evidence[0])]
        findings = _findings(hits, outcome.unexplained if errors else None)
        if not findings and not is_certain:
            return None
        if not findings and not self._scanner.shows_training:
            findings = [unknown("input", "The last run in this log shows no training yet", self._start)]
        return [*findings, *self._earlier_runs()]

    def _earlier_runs(self) -> list[Finding]:
        outcomes = [outcome_of(scanner, "") for scanner in self._earlier]
        worst = [worst_first(_findings(outcome.hits, outcome.unexplained))[:1] for outcome in outcomes]
        lines = [f"{finding.summary}: {finding.evidence[0]}" for findings in worst for finding in findings]
        summary = "The errors of earlier runs in this log are not counted"
        return [make_finding("earlier-runs", Status.OK, summary, Action.NONE, *lines, self._start)] if lines else []

    def _begin_run(self) -> None:
        self._scanner = Scanner()
        self._block: LineBlock | None = None
        self._outcome = None
        self._unread: list[str] = []
        self._room = _BLOCK_CHARACTERS

    def _read(self) -> None:
        if self._unread:
            self._block = LineBlock(self._unread, self._block)
            self._scanner.read(self._block)
            self._unread, self._room, self._outcome = [], _BLOCK_CHARACTERS, None


def _is_job_crash(event: Event) -> bool:
    return (event.is_final or bool(event.traceback.text)) and not _is_syslog(event.text)


def _is_syslog(line: str) -> bool:
    return bool(_SYSLOG.search(line))


def _findings(hits: Sequence[RuleHit], unexplained: Finding | None) -> list[Finding]:
    symptoms = {hit.rule.check for hit in hits if hit.rule.symptom}
    findings = without_blame_for_symptoms([hit.finding for hit in hits], symptoms)
    return [*findings, unexplained] if unexplained else findings
