"""Collect one run's events block by block, in limited memory. Drop errors after which training continued."""

from __future__ import annotations

import re
from collections import Counter, deque
from typing import Optional

from gpufleet.jobs.log_analysis.events import Event, event_at, groups_of, signature_of
from gpufleet.jobs.log_analysis.line_block import LineBlock, Pattern
from gpufleet.jobs.log_analysis.line_origin import label_of
from gpufleet.jobs.log_analysis.ranks import Ranks
from gpufleet.jobs.log_analysis.tracebacks import traceback_of
from gpufleet.jobs.log_rules import Kind, LogRule, Sign, load_log_rules, load_signs

_PROBLEM_KINDS = (Kind.ECHO, Kind.DEATH, Kind.STOP, Kind.ERROR, Kind.COMPLAINT)
_MAX_PER_SIGNATURE, _MAX_PER_SIGN = 32, 2048
_MAX_TRIES = 20  # matches that are tried to find a block's last line of progress

_Harmless = list[tuple[re.Pattern[str], Optional[re.Pattern[str]]]]  # each pattern with its `unless`


class _Quota:
    """Limits the events kept. Thousands of ranks with one error must not hide the rank that has another."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Sign, str | None]] = Counter()

    def is_used_up(self, sign: Sign, match: re.Match[str]) -> bool:
        count = self._counts.get((sign, None), 0)
        if count < _MAX_PER_SIGNATURE:
            return False
        return count >= _MAX_PER_SIGN or self._counts[sign, signature_of(sign, match)] >= _MAX_PER_SIGNATURE

    def count_event(self, event: Event) -> None:
        self._counts[event.sign, None] += 1
        self._counts[event.sign, event.signature] += 1


class Scanner:
    def __init__(self) -> None:
        self.ranks = Ranks()
        self.last = dict.fromkeys((Kind.PROGRESS, Kind.LOSS, Kind.ACTIVITY), 0)  # the number of the last such line
        self._first_progress = 0
        self._progress_label = ""
        self._lasting: list[Event] = []
        self._pending: list[Event] = []  # dropped if training continues
        self._lasting_quota, self._pending_quota = _Quota(), _Quota()

    @property
    def shows_training(self) -> bool:
        return any(self.last.values())

    @property
    def events(self) -> list[Event]:
        return sorted([*self._lasting, *self._pending], key=lambda event: event.number)

    def read(self, block: LineBlock) -> None:
        signs = load_signs()
        self.ranks.read(block)
        before = dict(self.last)
        for sign in (*signs[Kind.PROGRESS], *signs[Kind.LOSS]):
            self._note_progress(sign, block)
        if not self.shows_training:  # signs of activity matter only until training is seen
            for sign in signs[Kind.ACTIVITY]:
                self._note_progress(sign, block)
        if self.last != before:
            self._drop_survived_errors()
        harmless = [
            (pattern.regex, sign.unless)
            for sign in signs[Kind.HARMLESS]
            for pattern in sign.patterns
            if pattern.may_match(block.vocabulary)
        ]
        taken: set[int] = set()
        for rule in load_log_rules().values():
            if not rule.sign.last_resort:
                self._search(rule.sign, rule, block, taken, [])
        for sign in (sign for kind in _PROBLEM_KINDS for sign in signs[kind]):
            self._search(sign, None, block, taken, harmless)

    def _note_progress(self, sign: Sign, block: LineBlock) -> None:
        for pattern in sign.patterns:
            known = self.last[sign.kind]
            # Only the last line of progress matters, and most often it is among the block's last lines.
            number = _last_match(sign, pattern, block, max(known, block.last_number - _MAX_TRIES))
            number = number or _last_match(sign, pattern, block, known)
            self.last[sign.kind] = max(known, number)
            if number and sign.kind is Kind.PROGRESS:
                self._progress_label = label_of(block.lines[number - block.first_number])
                if not self._first_progress:
                    self._first_progress = block.first_number + block.index_of(next(block.matches(pattern)))

    def _drop_survived_errors(self) -> None:
        pending, self._pending, self._pending_quota = self._pending, [], _Quota()
        for event in pending:
            self._keep(event)

    def _search(self, sign: Sign, rule: LogRule | None, block: LineBlock, taken: set[int], harmless: _Harmless) -> None:
        """Several rules may match one line. A sign without a rule gets only the lines that are not `taken` yet."""
        passed = self.last[sign.until] if sign.until else 0
        may_be_uncaught = sign.kind is Kind.ERROR and b"traceback" in block.vocabulary.words
        for pattern in sign.patterns:
            for match in block.matches(pattern, 0 if may_be_uncaught else passed):
                index = block.index_of(match)
                if index in taken and not rule:
                    continue
                is_pending = sign.until and block.first_number + index >= passed
                quota = self._pending_quota if is_pending else self._lasting_quota
                if quota.is_used_up(sign, match) or (not rule and sign.until and _is_harmless(harmless, block, index)):
                    taken.add(index)
                elif (groups := groups_of(sign, match, block, index)) is not None:
                    taken.add(index)
                    self._keep(event_at(sign, rule, match, block, groups))

    def _keep(self, event: Event) -> None:
        is_passed = event.sign.until and event.number < self.last[event.sign.until]
        if event.sign.until and not is_passed:
            self._pending_quota.count_event(event)
            self._pending.append(event)
        else:
            self._lasting_quota.count_event(event)
            if not is_passed or self._counts_despite_progress(event):
                self._lasting.append(event)

    def _counts_despite_progress(self, event: Event) -> bool:
        """After one process has died, the others continue for a while, or flush their buffered output."""
        is_other_process = event.label not in ("", self._progress_label) and self._first_progress < event.number
        has_ended = event.traceback.is_fatal or (event.traceback.is_uncaught and bool(event.rule or is_other_process))
        return event.kind is Kind.ERROR and has_ended


def _last_match(sign: Sign, pattern: Pattern, block: LineBlock, from_number: int) -> int:
    """The number of the last line that matches, or 0."""
    for match in reversed(deque(block.matches(pattern, from_number), _MAX_TRIES)):
        if groups_of(sign, match, block, index := block.index_of(match)) is not None:
            return block.first_number + index
    return 0


def _is_harmless(harmless: _Harmless, block: LineBlock, index: int) -> bool:
    """An uncaught exception is never harmless, whatever words its message has."""
    line = block.lines[index]
    if b"traceback" in block.vocabulary.words:
        traceback = traceback_of(line, block.above(index))
        if traceback.is_ignored or traceback.is_uncaught:
            return traceback.is_ignored
    return any(pattern.search(line) and not (unless and unless.search(line)) for pattern, unless in harmless)
