"""Parse the JSON and the tables of `dcgmi diag` and `dcgmi health -c`, from DCGM 2 to 4."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpufleet.common.patterns import on_first_use
from gpufleet.common.structured import first_json
from gpufleet.health.devices import DiagnosticError, DiagnosticResult, UnreadableError

_HEALTH_WATCH = "health"  # used in place of a test's name
_HEALTH_STATUSES = {"Healthy": "pass", "Warning": "warn", "Failure": "fail"}

_TITLE = on_first_use(r'"(?:DCGM (?:GPU )?Diagnostic|Overall Health)"')

_ROW = on_first_use(r"^\|([^|\n]*)\| ?([^|\n]*)\|", re.M)
_RESULT = on_first_use(
    r"(?:(?P<entity>[A-Za-z]+\d+): )?(?P<status>Pass|Fail|Warn|Skip)(?: - (?:All|GPUs?: (?P<gpus>.*)))?"
)
_MESSAGE = on_first_use(r"(?P<kind>Error|Warning|Info)(?:: (?P<entity>\w+))?")
_HEALTH_ENTITY = on_first_use(r"-> GPU ID: (\d+)")
_FIRST_ROW = on_first_use(r"^\| *(?:Diagnostic *\| *Result|Overall Health)", re.M)
_LAST_BORDER = on_first_use(r"^\+-+\+-+\+\s*\Z", re.M)
_MESSAGE_WIDTH = 45  # at which the table cuts a message, even inside a word


def is_diagnostic(text: str) -> bool:
    return _TITLE.search(text) is not None


def parse_json(text: str) -> list[DiagnosticResult]:
    try:
        document = first_json(text[text.index("{") :])
        if "body" in document:
            return [_health(document["body"])]
        return [result for run in document.get("iterations") or [document] for result in _run(run)]
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableError(f"the JSON is cut off or damaged ({error})") from error


def _health(body: Mapping[str, Any]) -> DiagnosticResult:
    status, message = _HEALTH_STATUSES[body["Overall Health"]["value"]], " ".join(_messages(body))
    return DiagnosticResult(_HEALTH_WATCH, "", status, (DiagnosticError(message),) if message else ())


def _messages(branch: Mapping[str, Any]) -> Iterator[str]:
    yield from branch.get("overflow", ())
    for child in branch.values():
        if isinstance(child, dict):
            yield from _messages(child)


def _run(document: Mapping[str, Any]) -> list[DiagnosticResult]:
    report = document.get("DCGM Diagnostic") or document["DCGM GPU Diagnostic"]
    if error := report.get("runtime_error") or document.get("runtime_error"):
        raise UnreadableError(f"the diagnostic did not finish: {error}")
    return [result for group in report["test_categories"] for test in group["tests"] for result in _results(test)]


def _results(test: Mapping[str, Any]) -> Iterator[DiagnosticResult]:
    results = [_result(test["name"], entry) for entry in test.get("results") or ()]
    yield from results
    if "test_summary" in test:  # it mostly repeats a result, but only it has the errors of the whole node
        summary = _result(test["name"], test["test_summary"])
        reported = {error.message for result in results for error in result.errors}
        others = tuple(error for error in summary.errors if error.message not in reported)
        if others or summary.status not in {result.status for result in results}:
            yield summary._replace(errors=others)


def _result(test: str, entry: Mapping[str, Any]) -> DiagnosticResult:
    warnings = entry.get("warnings") or []
    errors = map(_error, filter(None, warnings if isinstance(warnings, list) else [warnings]))
    gpu = next((str(entry[key]) for key in ("entity_id", "gpu_id", "gpu_ids") if key in entry), "")
    return DiagnosticResult(str(test or "unnamed"), gpu, entry["status"].lower(), tuple(errors))


def _error(warning: Any) -> DiagnosticError:
    if not isinstance(warning, dict):
        return DiagnosticError(str(warning))
    message = warning["warning"] if "warning" in warning else warning["warnings"]  # the latter in DCGM 3's level 1
    number, severity = (int(warning[key]) if key in warning else None for key in ("error_id", "error_severity"))
    return DiagnosticError(str(message), number, severity)


@dataclass
class _Verdict:
    test: str
    gpu: str
    status: str
    messages: list[list[str]] = field(default_factory=list)  # each in its pieces

    def result(self) -> DiagnosticResult:
        errors = tuple(DiagnosticError(" ".join("".join(pieces).split())) for pieces in self.messages if pieces)
        return DiagnosticResult(self.test, self.gpu, self.status, errors)


def parse_table(text: str) -> list[DiagnosticResult]:
    rows = [(label.strip(), cell) for label, cell in _ROW.findall(text)]
    verdicts = list(_health_verdicts(rows)) if "Overall Health" in text else _diagnostic_verdicts(rows)
    return [verdict.result() for verdict in verdicts]


def is_whole_table(text: str) -> bool:
    return bool(_FIRST_ROW.search(text) and _LAST_BORDER.search(text))


def _diagnostic_verdicts(rows: list[tuple[str, str]]) -> list[_Verdict]:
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
            gpu = result["gpus"] or (result["entity"] or "").removeprefix("GPU")
            verdicts.append(_Verdict(test, gpu, result["status"].lower()))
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


def _health_verdicts(rows: list[tuple[str, str]]) -> Iterator[_Verdict]:
    """The overall verdict, and one for each GPU that has something to report. This table cuts between words."""
    pieces: list[str] = []
    for label, cell in rows:
        entity, status = _HEALTH_ENTITY.match(label), _HEALTH_STATUSES.get(cell.strip())
        if status and (entity or label == "Overall Health"):
            pieces = []
            yield _Verdict(_HEALTH_WATCH, entity[1] if entity else "", status, [pieces])
        elif cell.strip() and not status:
            pieces.append(f"{cell} ")
