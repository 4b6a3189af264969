"""Parse the tables that `dcgmi diag` and `dcgmi health -c` print, from DCGM 2 to 4."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpufleet.health.devices import DiagnosticError, DiagnosticResult
from gpufleet.health.parse.dcgm import HEALTH_STATUSES, HEALTH_WATCH

_ROW = re.compile(r"^\|([^|\n]*)\| ?([^|\n]*)\|", re.M)
_RESULT = re.compile(
    r"(?:(?P<entity>[A-Za-z]+\d+): )?(?P<status>Pass|Fail|Warn|Skip)(?: - (?:All|GPUs?: (?P<gpus>.*)))?"
)
_MESSAGE = re.compile(r"(?P<kind>Error|Warning|Info)(?:: (?P<entity>\w+))?")
_HEALTH_ENTITY = re.compile(r"-> GPU ID: (\d+)")
_FIRST_ROW = re.compile(r"^\| *(?:Diagnostic *\| *Result|Overall Health)", re.M)
_LAST_BORDER = re.compile(r"^\+-+\+-+\+\s*\Z", re.M)
_MESSAGE_WIDTH = 45  # at which the table cuts a message, even inside a word


@dataclass
class _Verdict:
    test: str
    gpu: str
    status: str
    messages: list[list[str]] = field(default_factory=list)  # each in its pieces

    def result(self) -> DiagnosticResult:
        errors = tuple(DiagnosticError(" ".join("".join(pieces).split())) for pieces in self.messages if pieces)
        return DiagnosticResult(self.test, self.gpu, self.status, errors)


def parse(text: str) -> list[DiagnosticResult]:
    rows = [(label.strip(), cell) for label, cell in _ROW.findall(text)]
    verdicts = list(_health(rows)) if "Overall Health" in text else _diagnostic(rows)
    return [verdict.result() for verdict in verdicts]


def is_whole(text: str) -> bool:
    return bool(_FIRST_ROW.search(text) and _LAST_BORDER.search(text))


def _diagnostic(rows: list[tuple[str, str]]) -> list[_Verdict]:
    """A row without a label continues the test or the message above it."""
    verdicts: list[_Verdict] = []
    of_this_test: list[_Verdict] = []
    pieces: list[str] = []
    for label, cell in rows:
        message = _MESSAGE.fullmatch(label)
        if label:
            pieces = []
        if not message and (result := _RESULT.fullmatch(cell.strip())):
            of_this_test = [] if label else of_this_test
            test = of_this_test[0].test if of_this_test else label or "unnamed"
            verdicts.append(_Verdict(test, result["gpus"] or _gpu(result["entity"]), result["status"].lower()))
            of_this_test.append(verdicts[-1])
            continue
        if message and message["kind"] != "Info":
            if not of_this_test:  # the paste begins below the test's own row
                of_this_test = [_Verdict("unnamed", "", "fail" if message["kind"] == "Error" else "warn")]
                verdicts += of_this_test
            _owner_of_message(of_this_test, message["entity"]).messages.append(pieces)
        pieces.append(cell[:_MESSAGE_WIDTH] + cell[_MESSAGE_WIDTH:].rstrip())  # without the padding
    return verdicts


def _owner_of_message(verdicts: list[_Verdict], entity: str | None) -> _Verdict:
    """DCGM 4 puts a message under its GPU. Older releases print all messages after all results of a test."""
    if entity:
        return verdicts[-1]
    return next((verdict for verdict in verdicts if verdict.status in ("fail", "warn")), verdicts[-1])


def _gpu(entity: str | None) -> str:
    return (entity or "").removeprefix("GPU")


def _health(rows: list[tuple[str, str]]) -> Iterator[_Verdict]:
    """The overall verdict, and one for each GPU that has something to report. This table cuts between words."""
    pieces: list[str] = []
    for label, cell in rows:
        entity, status = _HEALTH_ENTITY.match(label), HEALTH_STATUSES.get(cell.strip())
        if status and (entity or label == "Overall Health"):
            pieces = []
            yield _Verdict(HEALTH_WATCH, entity[1] if entity else "", status, [pieces])
        elif cell.strip() and not status:
            pieces.append(f"{cell} ")
