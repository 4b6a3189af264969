"""Read Batsim's JSON workloads: jobs, and the profiles that say how long they run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gpufleet.admin.replay.read.sacct_table import EXPORT
from gpufleet.admin.replay.workload import LONGEST_S, Case, Options, Shape, Workload
from gpufleet.common.structured import MAX_DEPTH, parse_json
from gpufleet.errors import UserError

FORMAT = "batsim"

# Batsim has renamed its types of profile twice.
_DELAYS = ("delay", "DelayProfile")
_SEQUENCES = ("composed", "SequentialCompositionProfile")
_PER_NODE = ("msg_par", "parallel", "ParallelTaskProfile")
_HOMOGENEOUS = ("msg_par_hg", "parallel_homogeneous", "ParallelTaskHomogeneousProfile")
_TOTALS = ("msg_par_hg_tot", "parallel_homogeneous_total")


def read(source: str, lines: Iterable[tuple[int, str]], options: Options) -> Workload:
    document = _document(source, lines)
    workload = Workload(source, FORMAT, options.nodes)
    profiles = _Profiles(document["profiles"], options.node_flops)
    for position, job in enumerate(document["jobs"], 1):
        try:
            _add(workload, job, profiles)
        except ValueError as error:
            raise UserError(f"{source}, entry {position} of jobs: {error}. Correct it, or remove the job.") from error
    if workload.left_out[Case.NOT_STARTED]:
        workload.notes.append("Some jobs have no walltime, and a profile that gives no time. Try --node-flops.")
    return workload


def _document(source: str, lines: Iterable[tuple[int, str]]) -> Any:
    pieces, last = [], 1
    for number, line in lines:  # restore the blank lines, so that errors have the file's line numbers
        pieces += ["\n" * (number - last), line]
        last = number
    try:
        document = parse_json("".join(pieces))
    except ValueError as error:
        raise UserError(f"{source}: not valid JSON: {error}. Correct it, or copy the file again.") from error
    if not isinstance(document, dict):
        document = {}
    if "meta" in document and "profiles" not in document:
        raise UserError(f"{source}: looks like the output of sacct --json, which is not read. {EXPORT}")
    if not isinstance(document.get("jobs"), list) or not isinstance(document.get("profiles"), dict):
        raise UserError(f"{source}: is not a Batsim workload, which has a list `jobs` and an object `profiles`.")
    return document


def _add(workload: Workload, job: Any, profiles: _Profiles) -> None:
    if not isinstance(job, dict):
        raise ValueError("it is not an object")
    if job.get("profile") is None:
        raise ValueError("profile is missing")
    arrival_s, nodes = _amount(job, "subtime"), _amount(job, "res")
    if nodes < 1 or nodes % 1:
        raise ValueError(f"res is {nodes:g}, but must be a whole number of 1 or more")
    walltime_s = None if job.get("walltime") in (None, -1, 0) else _amount(job, "walltime")
    shape = Shape(int(nodes), 1)
    run_s = profiles.seconds(job["profile"], shape.nodes)
    if walltime_s and run_s is None:
        workload.add(arrival_s, walltime_s, walltime_s, shape, [Case.TIMED_BY_WALLTIME])
    elif walltime_s and run_s and run_s > walltime_s:
        workload.add(arrival_s, walltime_s, walltime_s, shape, [Case.STOPPED_AT_WALLTIME])
    elif run_s is None:
        workload.left_out[Case.NOT_STARTED] += 1
    elif run_s < LONGEST_S:
        workload.add(arrival_s, run_s, walltime_s, shape)
    else:
        raise ValueError("its profile runs for thousands of years")


class _Profiles:
    def __init__(self, profiles: dict[str, Any], node_flops: float | None) -> None:
        self._profiles, self._node_flops = profiles, node_flops
        self._known: dict[tuple[str, int], float | None] = {}  # a cache: nested sequences would take exponential time

    def seconds(self, name: Any, nodes: int, depth: int = 0) -> float | None:
        """Return the run time, or None if it depends on a Batsim platform. Communication counts as free."""
        profile = self._profiles.get(name := str(name))
        if not isinstance(profile, dict):
            raise ValueError(f"there is no profile {name[:40]!r}")
        if depth > MAX_DEPTH:
            raise ValueError(f"the profile {name[:40]!r} contains itself, or is nested over {MAX_DEPTH} levels deep")
        if (name, nodes) not in self._known:
            self._known[name, nodes] = self._compute_seconds(profile, nodes, depth)
        return self._known[name, nodes]

    def _compute_seconds(self, profile: dict[str, Any], nodes: int, depth: int) -> float | None:
        if profile.get("type") in _DELAYS:
            return _amount(profile, "delay")
        if profile.get("type") in _SEQUENCES:
            if not isinstance(profile.get("seq"), list):
                raise ValueError("a sequence's seq must be a list of profiles")
            parts = [self.seconds(part, nodes, depth + 1) for part in profile["seq"]]
            repeat = _amount({"repeat": profile.get("nb", 1), **profile}, "repeat")
            return None if None in parts else repeat * sum(filter(None, parts))
        if self._node_flops and (operations := _busiest_node(profile, nodes)):
            return operations / self._node_flops
        return None


def _busiest_node(profile: dict[str, Any], nodes: int) -> float:
    """Return the floating-point operations of the job's busiest node."""
    kind, cpu = profile.get("type"), profile.get("cpu", 0)
    if kind not in (*_PER_NODE, *_HOMOGENEOUS, *_TOTALS):
        return 0
    most = max((_amount({"cpu": each}, "cpu", 1e30) for each in (cpu if isinstance(cpu, list) else [cpu])), default=0)
    is_total = kind in _TOTALS or profile.get("generation_strategy") == "DefinedAmountsSpreadUniformly"
    return most / nodes if is_total else most


def _amount(entry: dict[str, Any], key: str, limit: float = LONGEST_S) -> float:
    if key not in entry:
        raise ValueError(f"{key} is missing")
    if type(entry[key]) not in (int, float) or not 0 <= entry[key] < limit:
        raise ValueError(f"{key} is {entry[key]!r:.40}, but must be a number from 0 to {limit:g}")
    return float(entry[key])
