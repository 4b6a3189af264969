"""The lines that back a verdict."""

from __future__ import annotations

from collections.abc import Sequence

from gpufleet.bench.compare import Result
from gpufleet.common.hostlist import fold

REPAIR_NETWORK = "check its NICs, cables and GPUs, then run the benchmark again"

_MOST_RESULTS = 4


def evidence_of(results: Sequence[Result]) -> tuple[str, ...]:
    lines = [
        f"{fold(result.hosts) or 'unnamed host'}: {result} ({result.main_run.file})"
        for result in results[:_MOST_RESULTS]
    ]
    if len(results) > _MOST_RESULTS:
        lines.append(f"and {len(results) - _MOST_RESULTS} more")
    errors = [error for result in results for error in result.main_run.evidence]
    return (*lines, *errors[:1])
