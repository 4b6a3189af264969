"""`dcgmi diag -j`, from DCGM 2 to 4."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpufleet.health.devices import DiagnosticResult, UnreadableError
from gpufleet.structured import first_json

_TITLE = re.compile(r'"DCGM (?:GPU )?Diagnostic"')


def is_diagnostic(text: str) -> bool:
    return _TITLE.search(text) is not None


def parse(text: str) -> list[DiagnosticResult]:
    try:
        document = first_json(text[text.index("{") :])
        report = document.get("DCGM Diagnostic") or document["DCGM GPU Diagnostic"]
        if error := report.get("runtime_error") or document.get("runtime_error"):
            raise UnreadableError(f"the diagnostic did not finish: {error}")
        return [result for group in report["test_categories"] for test in group["tests"] for result in _results(test)]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableError(f"the JSON is cut off or damaged ({error})") from error


def _results(test: Mapping[str, Any]) -> Iterator[DiagnosticResult]:
    results = [_result(test["name"], entry) for entry in test.get("results") or ()]
    yield from results
    if "test_summary" in test:  # it mostly repeats a result, but alone holds what concerns no single GPU
        summary = _result(test["name"], test["test_summary"])
        told = {message for result in results for message in result.messages}
        if summary.status not in {result.status for result in results} or not told.issuperset(summary.messages):
            yield summary


def _result(test: str, entry: Mapping[str, Any]) -> DiagnosticResult:
    warnings = entry.get("warnings") or []
    messages = (item["warning"] if isinstance(item, dict) else item for item in _as_list(warnings))
    gpu = next((str(entry[key]) for key in ("entity_id", "gpu_id", "gpu_ids") if key in entry), "")
    return DiagnosticResult(str(test or "unnamed"), gpu, entry["status"].lower(), tuple(map(str, messages)))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
