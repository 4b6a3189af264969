"""Judge DCGM's results by an error's id. If it has no known id, its message decides, and then its severity."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from gpufleet.common import data
from gpufleet.common.rule_errors import reading_rule
from gpufleet.findings import Action, Finding, Status, make_finding, unknown
from gpufleet.health.devices import DiagnosticError, DiagnosticResult

_FILE = "health-check/dcgm.yml"
_MAX_MESSAGES = 5


@dataclass(frozen=True)
class Meaning:
    summary: str
    status: Status
    action: Action
    pattern: re.Pattern[str] | None = None
    is_vague: bool = False


_BY_SEVERITY = {
    1: Meaning("DCGM says to watch it", Status.WARN, Action.NONE),
    2: Meaning("DCGM says to isolate the GPU", Status.FAIL, Action.REPAIR),
    5: Meaning("DCGM blames a setting", Status.WARN, Action.FIX_CONFIG),
    6: Meaning("DCGM says to reset the GPU", Status.FAIL, Action.RESET_GPU),
}
_UNEXPLAINED = Meaning("", Status.FAIL, Action.REPAIR)


@cache
def load_meanings() -> Mapping[int, Meaning]:
    meanings = {}
    for number, entry in data.load(_FILE).items():
        with reading_rule(_FILE, number, entry):
            pattern = re.compile(_unspaced(entry["pattern"]), re.I) if "pattern" in entry else None
            verdict = Status(entry.get("status", "fail")), Action(entry.get("action", "none"))
            meanings[int(number)] = Meaning(entry["summary"], *verdict, pattern, bool(entry.get("vague")))
    return meanings


def judge(results: Sequence[DiagnosticResult]) -> Iterator[Finding]:
    if all(result.status not in ("pass", "warn", "fail") for result in results):
        yield unknown("dcgm", "DCGM ran no test", *(f"{result.test}: {result.status}" for result in results))
    # DCGM repeats one failure for the whole test, or for every GPU. Only the result with the details is reported.
    explained = {(result.test, result.status) for result in results if result.errors}
    placed = {(result.test, result.status) for result in results if result.gpu}
    for result in results:
        kind = result.test, result.status
        is_repeat = kind in explained or (kind in placed and not result.gpu)
        if result.status in ("pass", "warn", "fail") and (result.errors or not (is_repeat or result.status == "pass")):
            yield _finding(result)


def _finding(result: DiagnosticResult) -> Finding:
    meanings = [meaning for error in result.errors for meaning in _meanings(error)] or [_UNEXPLAINED]
    worst = max(meanings, key=lambda meaning: (meaning.status.severity, meaning.action.weight))
    if result.status != "fail" and worst.status is Status.FAIL:  # DCGM itself only warns
        worst = replace(worst, status=Status.WARN, action=Action.NONE)
    subject = f"DCGM's {result.test} test" + (f" on GPU {result.gpu}" if result.gpu else "")
    outcome = "failed" if result.status == "fail" else "warns"
    summary = f"{subject} {outcome}: {worst.summary}" if worst.summary else f"{subject} {outcome}"
    evidence = [error.message for error in result.errors[:_MAX_MESSAGES]] or [f"{result.test}: {result.status}"]
    return make_finding("dcgm", worst.status, summary, worst.action, *evidence)


def _meanings(error: DiagnosticError) -> list[Meaning]:
    """A table joins several errors into one text. A vague error quotes its cause, which then counts, not its id."""
    known, words = load_meanings(), _unspaced(error.message)
    by_words = [meaning for meaning in known.values() if meaning.pattern and meaning.pattern.search(words)]
    by_id = known.get(error.number or 0)
    if by_id and not by_id.is_vague:
        return [by_id]
    causes = [meaning for meaning in by_words if not meaning.is_vague]
    return causes or ([by_id] if by_id else by_words) or [_BY_SEVERITY.get(error.severity or 0, _UNEXPLAINED)]


def _unspaced(text: str) -> str:
    """Where a table wraps a message, it adds or drops spaces."""
    return "".join(text.split())
