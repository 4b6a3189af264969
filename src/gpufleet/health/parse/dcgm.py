"""Parse the JSON of `dcgmi diag` and `dcgmi health -c`, from DCGM 2 to 4."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gpufleet.common.structured import first_json
from gpufleet.health.devices import DiagnosticError, DiagnosticResult, UnreadableError

HEALTH_WATCH = "health"  # used in place of a test's name
HEALTH_STATUSES = {"Healthy": "pass", "Warning": "warn", "Failure": "fail"}

_TITLE = re.compile(r'"(?:DCGM (?:GPU )?Diagnostic|Overall Health)"')


def is_diagnostic(text: str) -> bool:
    return _TITLE.search(text) is not None


def parse(text: str) -> list[DiagnosticResult]:
    try:
        document = first_json(text[text.index("{") :])
        if "body" in document:
            return [_health(document["body"])]
        return [result for run in document.get("iterations") or [document] for result in _run(run)]
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableError(f"the JSON is cut off or damaged ({error})") from error


def _health(body: Mapping[str, Any]) -> DiagnosticResult:
    status, message = HEALTH_STATUSES[body["Overall Health"]["value"]], " ".join(_messages(body))
    return DiagnosticResult(HEALTH_WATCH, "", status, (DiagnosticError(message),) if message else ())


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
            yield replace(summary, errors=others)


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
