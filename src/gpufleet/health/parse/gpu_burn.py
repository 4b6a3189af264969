"""Parse the output of gpu-burn, which multiplies matrices on each GPU and compares the results."""

from __future__ import annotations

import re

from gpufleet.health.devices import GpuBurnRun

_PROGRESS = re.compile(r"proc'd: (.{0,2000}?) errors: (.{0,2000}?)(?:temps:|$)", re.M)
_CALCULATIONS = re.compile(r"(?:^| - ) *(-?\d{1,20})")
_ERRORS = re.compile(r"-?\d+ *(?:\((WARNING|DIED)!\))?")
_TESTED = re.compile(r"^Tested (\d{1,4}) GPUs", re.M)
_VERDICT = re.compile(r"^GPU (\d{1,4}): (OK|FAULTY)", re.M)
_FAILURE = re.compile(r"(?:Couldn.t init|Failure during compute|No CUDA devices|No clients are alive).*")
_MAX_FAILURES = 3


def parse(text: str) -> GpuBurnRun:
    """gpu-burn resets its error counts after each tenth of the run, so every progress line is read."""
    marked: dict[str, set[int]] = {"WARNING": set(), "DIED": set(), "": set()}
    counts: list[int] = []
    for calculations, errors in _PROGRESS.findall(text):
        counts = list(map(int, _CALCULATIONS.findall(calculations)))
        for index, mark in enumerate(_ERRORS.findall(errors)):
            marked[mark].add(index)
    verdicts, tested = [(int(index), verdict) for index, verdict in _VERDICT.findall(text)], _TESTED.search(text)
    if not counts and "Results are " in text and "Killing processes" in text:  # it ended before its first report
        counts = [0] * len(verdicts)
    failures = tuple(dict.fromkeys(_FAILURE.findall(text)))[:_MAX_FAILURES]
    return GpuBurnRun(
        tested=int(tested[1]) if tested and int(tested[1]) <= len(verdicts) else None,
        faulty=frozenset(marked["WARNING"] | {index for index, verdict in verdicts if verdict == "FAULTY"}),
        died=frozenset(marked["DIED"]),
        idle=frozenset(index for index, count in enumerate(counts) if count == 0),
        errors=failures,
        could_not_start=max(counts, default=0) <= 0 and ("t init " in text or "No CUDA devices" in text),
    )
