"""Judge whether a silent job hangs, and which rank the others wait for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.common.units import duration
from gpufleet.jobs.events import Hang
from gpufleet.jobs.progress.messages import Activity
from gpufleet.jobs.progress.run import Run

_READINGS = 3  # of each GPU, all from the silent time
_MAX_RANKS_NAMED = 8


class _Suspect(NamedTuple):
    node: str
    pid: int


def judge(run: Run, oldest: float, clock_offset: float) -> Hang | None:
    """What was reported before `oldest` is stale. `clock_offset` turns the run's times into times of day."""
    silent_s = run.proven_silence_s(oldest)
    if silent_s < run.limit_s:
        return None
    summary = f"no output or heartbeat for {duration(silent_s)}"
    if not run.asked_limit_s:
        if not (evidence := _evidence(run, oldest)):
            return None
        summary += f", and {evidence}"
    for suspects, sign in _suspects(run):
        if suspects:
            nodes = {suspect.node for suspect in suspects}
            summary += f". The others wait for {_ranks(run, suspects)} on {fold(nodes)} ({sign})"
            return Hang(summary, nodes.pop() if len(nodes) == 1 else "", run.silent_since + clock_offset)
    return Hang(summary, "", run.silent_since + clock_offset)


def _evidence(run: Run, oldest: float) -> str:
    """In a checkpoint or an evaluation, ranks wait just as in a hang. The difference is that something still works."""
    reports = [view.report for view in run.views.values()]
    if any(report.moves_data or report.nccl_moves for report in reports):
        return ""
    if any(gpu.read_at < oldest for gpu in run.gpus.values()):
        return ""
    since = run.silent_since
    waiting = {key for key, gpu in run.gpus.items() if gpu.has_waited(since, _READINGS)}
    spinning = _pids_on(run, waiting)
    working = _with_activity(run, Activity.COMPUTING, Activity.BLOCKED) - spinning
    in_use = {key for key, gpu in run.gpus.items() if key not in waiting and not gpu.has_idled(since, _READINGS)}
    stopped = _with_activity(run, Activity.STOPPED)
    if 2 * len(waiting) >= len(run.gpus) > 0 and not working and _pids_on(run, in_use) <= stopped:
        return "its GPUs are fully used at low power, as when they wait"
    # A rank that has finished is missing too, so a missing rank counts only if it is there and stopped.
    late = _late(run, is_missing=False) | (_late(run, is_missing=True) & stopped)
    on_gpus = _pids_on(run, set(run.gpus))
    if late and not working - (on_gpus - late) and not (late - stopped) & _pids_on(run, in_use):
        return "NCCL's operations stand still"
    return ""


def _suspects(run: Run) -> Iterator[tuple[set[_Suspect], str]]:
    """The surest sign comes first. What all nodes or most GPUs show points at none of them."""
    yield _with_activity(run, Activity.STOPPED), "stopped by a signal"
    yield _late(run, is_missing=True), "no answer to NCCL"
    yield _late(run, is_missing=False), "behind in NCCL's operations"
    blocked = _with_activity(run, Activity.BLOCKED)
    if len({suspect.node for suspect in blocked}) == 1:
        yield blocked, "blocked in the kernel"
    odd = {key for key, gpu in run.gpus.items() if not gpu.has_waited(run.silent_since, 1)}
    if 2 * len(odd) <= len(run.gpus) and all(run.gpus[key].read_at >= run.silent_since for key in odd):
        yield _pids_on(run, odd), f"GPU {_numbers(sorted({index for _, index in odd}))} does not wait as the others do"


def _with_activity(run: Run, *activities: Activity) -> set[_Suspect]:
    return {
        _Suspect(node, process.pid)
        for node, view in run.views.items()
        for process in view.report.processes
        if process.activity in activities
    }


def _late(run: Run, is_missing: bool) -> set[_Suspect]:
    late = ((node, rank) for node, view in run.views.items() for rank in view.report.late_ranks)
    return {_Suspect(node, rank.pid) for node, rank in late if rank.is_missing == is_missing}


def _pids_on(run: Run, gpus: set[tuple[str, int]]) -> set[_Suspect]:
    return {_Suspect(key[0], pid) for key in gpus for pid in run.gpus[key].newest.pids}


def _ranks(run: Run, suspects: set[_Suspect]) -> str:
    """A process's own variables are preferred: NCCL numbers the ranks of each communicator anew."""
    known: dict[_Suspect, int] = {}
    for node, view in run.views.items():
        known.update({_Suspect(node, late.pid): late.rank for late in view.report.late_ranks})
        known.update({_Suspect(node, each.pid): each.rank for each in view.report.processes if each.rank is not None})
    ranks = sorted({known[suspect] for suspect in suspects if suspect in known})
    if not ranks:
        return f"process {min(suspects).pid}"
    return f"{'rank' if len(ranks) == 1 else 'ranks'} {_numbers(ranks)}"


def _numbers(numbers: Sequence[int]) -> str:
    more = len(numbers) - _MAX_RANKS_NAMED
    return ", ".join(map(str, numbers[:_MAX_RANKS_NAMED])) + (f" and {more} more" if more > 0 else "")
