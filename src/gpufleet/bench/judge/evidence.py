"""Format the evidence for a verdict."""

from __future__ import annotations

from collections.abc import Sequence

from gpufleet.bench.compare import Result
from gpufleet.common.hostlist import fold

REPAIR_NETWORK = "check its NICs, cables and GPUs, then run the benchmark again"

MOST_EVIDENCE = 4  # lines


def evidence_of(results: Sequence[Result]) -> tuple[str, ...]:
    lines = [
        f"{fold(result.hosts) or 'unnamed host'}: {result} ({result.main_run.file})"
        for result in results[:MOST_EVIDENCE]
    ]
    if len(results) > MOST_EVIDENCE:
        lines.append(f"and {len(results) - MOST_EVIDENCE} more")
    errors = [error for result in results for error in result.main_run.evidence]
    return (*lines, *errors[:1])
