"""Judge a job's log as it streams past, in bounded memory."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gpufleet.findings import Finding
from gpufleet.health import verdicts
from gpufleet.jobs.log_rules import LogRule, load_log_rules

TRACEBACK = "Traceback (most recent call last):"

_MAX_LINE = 4000
_BLOCK_LINES = 2000  # a pattern searches a block many times faster than its lines one by one
_CONTEXT_LINES = 100
_CONTEXT_CHARACTERS = 8000
_MAX_MATCHES = 100  # of one pattern in one block
_EPILOGUE_LINES = 40  # that a launcher and the script may print after the program has died
_FRAME = re.compile(r'File "(?P<file>[^"<\n]+)", line (?P<line>\d+), in .*\n(?:\S{1,20}: )? *(?! *File ")(?P<code>.*)')
_LIBRARY = re.compile(  # the frameworks by name too, since `pip install --target` puts them anywhere
    r"/(?:site|dist)-packages/|/lib(?:64)?/python3|/torch/(?:autograd|cuda|distributed|nn|optim|utils)/"
    r"|/tensorflow/python/|/keras/src/"
)
_EXCEPTION = re.compile(r"^(?:\S{1,20} )?[\w.]{0,80}(?:Error|Exception)(?::.*)?$", re.MULTILINE)
_SLURM_ERROR = re.compile(r"(?:srun|slurmstepd[\w.-]*): error: .*")
_PROGRESS = re.compile(r"(?i)\b(?:epoch|step|iter(?:ation)?)\W{1,4}\d.{0,200}\n?.{0,200}loss|\bloss\W{1,4}\d.*epoch")


@dataclass(frozen=True)
class Hit:
    rule: LogRule
    finding: Finding


class JobLog:
    """`source` names it in the evidence."""

    def __init__(self, source: str = "") -> None:
        self._source = f"{source}: " if source else ""
        self._block: list[str] = []
        self._context = ""
        self._hits: dict[str, Hit] = {}
        self.lines = 0
        self.last_error = ""  # of Python, or else of Slurm, whether or not a rule knows it
        self.shows_training = False
        self._has_exception = False
        self._crash_line = 0

    def take(self, line: str) -> None:
        self.lines += 1
        self._block.append(line[:_MAX_LINE])
        if len(self._block) >= _BLOCK_LINES:
            self._search()

    def hits(self) -> list[Hit]:
        """The first match of each rule."""
        self._search()
        return list(self._hits.values())

    def findings(self, is_alone: bool) -> list[Finding] | None:
        """None if this is no job's log. A syslog holds tracebacks too, so an unknown one counts only `is_alone`."""
        findings = [hit.finding for hit in without_overruled(self.hits())]
        if not findings and self.last_error and (self.shows_training or is_alone):
            findings = [verdicts.unknown("unexplained", "The log holds an error that no rule knows", self.last_error)]
        return findings if findings or self.shows_training else None

    def ends_in_crash(self) -> bool:
        """A script that goes on after its program has died leaves Slurm an exit code of 0."""
        self._search()
        return self._crash_line > 0 and self.lines - self._crash_line <= _EPILOGUE_LINES

    def _search(self) -> None:
        if not self._block:
            return
        text, start = self._context + "\n".join(self._block) + "\n", len(self._context)
        self._context, self._block = "\n".join(self._block[-_CONTEXT_LINES:]) + "\n", []
        for name, rule in load_log_rules().items():
            if name not in self._hits and (match := _first_match(rule, text, start)):
                self._hits[name] = Hit(rule, self._finding(rule, match))
        if (traceback := text.rfind(TRACEBACK)) >= 0 and (exception := _EXCEPTION.search(text, traceback)):
            self.last_error, self._has_exception = self._source + exception[0], True
            # The traceback of an error that was caught, or of a thread's, does not reach up to the main module.
            if ", in <module>" in text[traceback : exception.start()]:
                trains_on = _PROGRESS.search(text, exception.end())
                self._crash_line = 0 if trains_on else self.lines + 1 - text.count("\n", exception.end())
        elif not self._has_exception and (errors := _SLURM_ERROR.findall(text, start)):
            self.last_error = self._source + errors[-1]
        self.shows_training = self.shows_training or (
            ("loss" in text or "Loss" in text) and bool(_PROGRESS.search(text))
        )

    def _finding(self, rule: LogRule, match: re.Match[str]) -> Finding:
        text, groups = match.string, defaultdict(str, match.groupdict(""))
        line_start = text.rfind("\n", 0, match.start()) + 1
        line = text[max(line_start, match.start() - 100) :].partition("\n")[0]
        summary, change = (" ".join(words.format_map(groups).split()) for words in (rule.summary, rule.change))
        evidence = [self._source + line.strip(), _own_frame(_before(text, line_start)), f"change: {change}"]
        return verdicts.finding(rule.check, rule.status, summary, rule.action, *evidence)


def without_overruled(hits: Iterable[Hit]) -> list[Hit]:
    """One for each rule, and none that a more exact rule stands in for."""
    first = {hit.rule.name: hit for hit in reversed(list(hits))}
    overruled = {name for hit in first.values() for name in hit.rule.instead_of}
    return [first[name] for name in load_log_rules() if name in first and name not in overruled] if first else []


def _first_match(rule: LogRule, text: str, start: int) -> re.Match[str] | None:
    for pattern in rule.patterns:
        for _, match in zip(range(_MAX_MATCHES), pattern.finditer(text, start)):
            is_excused = rule.unless and rule.unless.search(_line_of(match))
            if not is_excused and (not rule.after or rule.after.search(_before(text, match.start()))):
                return match
    return None


def _line_of(match: re.Match[str]) -> str:
    text = match.string
    return text[text.rfind("\n", 0, match.start()) + 1 : text.find("\n", match.start())]


def _before(text: str, position: int) -> str:
    return text[max(0, position - _CONTEXT_CHARACTERS) : position]


def _own_frame(before: str) -> str:
    """The deepest line of the user's own code, in the traceback that ends here."""
    _, found, traceback = before.rpartition(TRACEBACK)
    if not found or _EXCEPTION.search(traceback):
        return ""
    frames = [frame for frame in _FRAME.finditer(traceback) if not _LIBRARY.search(frame["file"])]
    return "raised from {file}, line {line}: {code}".format_map(frames[-1].groupdict()) if frames else ""
