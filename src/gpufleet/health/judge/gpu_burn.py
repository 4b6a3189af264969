"""Judge the output of gpu-burn, which multiplies matrices on each GPU and compares the results."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpufleet.findings import Action, Finding, fail, unknown

_PROGRESS = re.compile(r"proc'd: (.{0,2000}?) errors: (.{0,2000}?)(?:temps:|$)", re.M)
_CALCULATIONS = re.compile(r"(?:^| - ) *(-?\d{1,20})")
_ERRORS = re.compile(r"-?\d+ *(?:\((WARNING|DIED)!\))?")
_TESTED = re.compile(r"^Tested (\d{1,4}) GPUs", re.M)
_VERDICT = re.compile(r"^GPU (\d{1,4}): (OK|FAULTY)", re.M)
_FAILURE = re.compile(r"(?:Couldn.t init|Failure during compute|No CUDA devices|No clients are alive).*")
_MAX_FAILURES = 3


def tested_gpus(text: str) -> int | None:
    """None if the run has no verdict for each GPU."""
    tested = _TESTED.search(text)
    return int(tested[1]) if tested and int(tested[1]) <= len(_VERDICT.findall(text)) else None


def judge(text: str) -> Iterator[Finding]:
    """gpu-burn exits with 0 whatever it finds, and prints OK even for a GPU whose worker died or never started."""
    calculations, warned, died = _progress(text)
    faulty = warned | {int(index) for index, verdict in _VERDICT.findall(text) if verdict == "FAULTY"}
    idle = [str(index) for index, count in enumerate(calculations) if count == 0 and index not in died]
    errors = list(dict.fromkeys(_FAILURE.findall(text)))[:_MAX_FAILURES]
    for index in sorted(faulty - died):
        summary = f"GPU {index} calculated wrong results in gpu-burn"
        yield fail("gpu-burn", summary, Action.REPAIR, f"GPU {index}: FAULTY")
    if max(calculations, default=0) <= 0 and ("t init " in text or "No CUDA devices" in text):
        yield unknown("gpu-burn", "gpu-burn could not start. Fix its error, and run it again", *errors)
        return
    for index in sorted(died):
        summary = f"gpu-burn's worker on GPU {index} died; look for an Xid in the kernel log"
        yield fail("gpu-burn", summary, Action.RESET_GPU, f"GPU {index}: DIED!", *errors)
    if tested_gpus(text) is None:
        yield unknown("gpu-burn", "gpu-burn's run is cut off before its verdict on each GPU", *errors)
    elif idle:
        summary = f"gpu-burn finished no calculation on GPU {', '.join(idle)}. Run it for longer"
        yield unknown("gpu-burn", summary, *errors)
    elif errors and not died:
        yield unknown("gpu-burn", "gpu-burn printed an error, so its result is not reliable", *errors)


def _progress(text: str) -> tuple[list[int], set[int], set[int]]:
    """Each GPU's last count of calculations, the GPUs that had a wrong result, and those whose worker died."""
    marked: dict[str, set[int]] = {"WARNING": set(), "DIED": set(), "": set()}
    counts: list[int] = []
    for calculations, errors in _PROGRESS.findall(text):  # all lines, as it resets its error counts ten times in a run
        counts = list(map(int, _CALCULATIONS.findall(calculations)))
        for index, mark in enumerate(_ERRORS.findall(errors)):
            marked[mark].add(index)
    if not counts and "Results are " in text and "Killing processes" in text:  # it ended before its first report
        counts = [0] * len(_VERDICT.findall(text))
    return counts, marked["WARNING"], marked["DIED"]
