"""Decide whether an nccl-tests run passed. The parsers of its text and JSON both use this."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from gpufleet.bench.parse.mistakes import HARDWARE_ERROR
from gpufleet.bench.parse.nccl_debug import NcclLog
from gpufleet.bench.parse.preamble import Preamble
from gpufleet.bench.runs import NCCL, Mistake, Point, RunOutcome, ToolRun
from gpufleet.bench.tuning import in_effect

NOT_MPI = "its tasks ran as separate tests: build nccl-tests with MPI=1, and check the launcher's MPI plugin"

_PER_RANK = ("all_gather", "reduce_scatter", "alltoall", "alltoallv", "gather", "scatter")
_COLLECTIVES = ("all_reduce", *_PER_RANK, "broadcast", "reduce", "sendrecv", "hypercube")
_PROGRAM = re.compile(r"(\w{1,40}?)_perf")
_NAMED_ERROR = re.compile(r"(CUDA|Cuda|NCCL) failure \S+ '([^'(/]+)")
_OUT_OF_TIME = re.compile(r"DUE TO TIME LIMIT|Test timeout")
_HALF_A_DIGIT_GB_S = 0.005
_MOST_ERRORS_KEPT = 3


class Row(NamedTuple):
    size: int
    elements: int
    kind: str  # the data type and the operation
    seconds: float
    busbw_gb_s: float
    wrong: tuple[float | None, ...]  # out of place, then in place; None where it was not checked
    algbw_gb_s: float = 0


@dataclass
class NcclRun:
    line: int = 0
    tool: str = NCCL
    test: str | None = None
    preamble: Preamble = field(default_factory=Preamble)
    log: NcclLog = field(default_factory=NcclLog)
    version: str = ""
    rail: str = ""
    hosts: dict[int, str] = field(default_factory=dict)  # by rank
    gpus: set[str] = field(default_factory=set)
    splits: set[str] = field(default_factory=set)  # NCCL_TESTS_SPLIT runs several communicators side by side
    columns: list[str] = field(default_factory=list)  # those that only some collectives had, before 2022
    rows: list[Row] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    invalid: str = ""
    mistake: Mistake | None = None
    mistake_line: str = ""
    out_of_bounds: bool = False
    below_minimum: bool = False
    average: float | None = None
    ended: bool = False

    @property
    def wrong_values(self) -> bool:
        return self.out_of_bounds or any(count for row in self.rows for count in row.wrong)

    def add_error(self, message: str) -> None:
        message = message[:300]
        if len(self.errors) < _MOST_ERRORS_KEPT and message not in self.errors:
            self.errors.append(message)

    def to_run(self, file: str) -> ToolRun:
        hosts = tuple(dict.fromkeys(host for _, host in sorted(self.hosts.items())))
        outcome, problem = self._outcome()
        mistake = self.mistake if self.mistake and problem == self.mistake.cause else None
        evidence = [self.mistake_line, *self.errors] if mistake and self.mistake_line else self.errors
        unchecked = self.rows and all(wrong is None for row in self.rows for wrong in row.wrong)
        return ToolRun(
            file=file,
            tool=NCCL if self.test else self.tool,
            test=self.test,
            outcome=outcome,
            problem=problem,
            mistake=mistake,
            evidence=tuple(dict.fromkeys(evidence)),
            notes=("values were not checked",) if unchecked else (),
            hosts=hosts,
            hardware=" + ".join(sorted(self.gpus)),
            version=self.version,
            variant=self._variant(),
            settings=in_effect((*self.preamble.variables, *self.log.settings(hosts)), self.rail),
            ranks=len(self.hosts),
            rail=self.rail,
            points=tuple(Point(row.size, row.busbw_gb_s, self._bytes_s(row)) for row in self.rows),
            avg_busbw_gb_s=self.average,
            wrong_values=self.wrong_values,
            could_be=self.could_be(),
            is_split=len(self.splits) > 1,
            routes=self.log.routes(hosts),
        )

    def _outcome(self) -> tuple[RunOutcome, str]:
        stopped_early = (self.errors or not self.ended) and not any(map(HARDWARE_ERROR.search, self.errors))
        mistake = self.mistake.cause if self.mistake and stopped_early else ""
        reasons = (
            (self.wrong_values, RunOutcome.FAIL, "wrong values"),
            (self.invalid, RunOutcome.INVALID, self.invalid),
            (mistake, RunOutcome.INVALID, mistake),
            (self.below_minimum, RunOutcome.FAIL, "below NCCL_TESTS_MIN_BW"),
            (self.errors, RunOutcome.FAIL, _cause(self.errors)),
            (
                not self.ended and not self.rows,
                RunOutcome.INCOMPLETE,
                "never reached its table: a hang or a cut-off log",
            ),
            (not self.ended, RunOutcome.INCOMPLETE, "its table has no ending: a hang, or a cut-off log"),
            (not self.rows, RunOutcome.INVALID, "it has no table"),
            (len(self.hosts) <= max(self.hosts, default=-1), RunOutcome.INVALID, "ranks are missing from its list"),
            (self._has_one_rank(), RunOutcome.INVALID, "it ran one rank, which tests no link: build it with MPI=1"),
            (not any(row.size and row.seconds for row in self.rows), RunOutcome.INVALID, "it moved no data"),
        )
        return next(((outcome, problem) for holds, outcome, problem in reasons if holds), (RunOutcome.PASS, ""))

    def _has_one_rank(self) -> bool:
        """Without a list of ranks, use the table: one rank moves data fast, but its bus bandwidth is 0."""
        if self.hosts or any(row.busbw_gb_s for row in self.rows):
            return len(self.hosts) == 1
        return any(row.size > row.seconds * 1e9 for row in self.rows)

    def could_be(self) -> tuple[str, ...]:
        """Return the collectives that fit the table's ratio of busbw to algbw. Several collectives share a ratio."""
        row = max(self.rows, key=attrgetter("algbw_gb_s"), default=None)
        if row is None or not row.algbw_gb_s or len(self.hosts) < 2:
            return _COLLECTIVES
        margin = 0.01 * row.busbw_gb_s + 3 * _HALF_A_DIGIT_GB_S
        ranks, algbw, busbw = len(self.hosts), row.algbw_gb_s, row.busbw_gb_s
        fitting = [test for test in _COLLECTIVES if abs(algbw * _bus_factor(test, ranks) - busbw) <= margin]
        if "broadcast" in fitting and "root" not in self.columns:  # until 2020, these two had the factor in algbw too
            fitting += ["all_gather", "reduce_scatter"]
        return tuple(fitting)

    def _variant(self) -> str:
        if not self.rows:
            return ""
        row = max(self.rows, key=attrgetter("size"))
        words = [row.kind]
        if len(self.splits) > 1:
            words.append(f"in {len(self.splits)} communicators")
        if self.test is None:  # without a name, only the table's shape keeps different collectives apart
            words.append(f"{row.size // max(row.elements, 1)} B an element")
            if len(self.columns) == 1:
                words.append(f"{self.columns[0]} column")
            if row.wrong[0] is not None and row.wrong[-1] is None:
                words.append("out of place only")
        return ", ".join(words)

    def _bytes_s(self, row: Row) -> float:
        """The table has only two decimals. Below 1 GB/s, compute the missing digits from size and time."""
        if row.busbw_gb_s >= 1 or not row.seconds:
            return row.busbw_gb_s * 1e9
        factor = _bus_factor(self.test, max(len(self.hosts), 2))
        low, high = (row.busbw_gb_s - _HALF_A_DIGIT_GB_S) * 1e9, (row.busbw_gb_s + _HALF_A_DIGIT_GB_S) * 1e9
        return min(max(row.size / row.seconds * factor, low), high)


def _bus_factor(test: str | None, ranks: int) -> float:
    share = (ranks - 1) / ranks
    return 2 * share if test == "all_reduce" else share if test in _PER_RANK else 1


def _cause(errors: list[str]) -> str:
    named = next(filter(None, map(_NAMED_ERROR.search, errors)), None)
    if named:
        return f"{named[1].upper()} error: {named[2].strip()}"
    return "stopped at its time limit" if any(map(_OUT_OF_TIME.search, errors)) else "stopped with an error"


def collective_of(program: str) -> str | None:
    """/opt/bin/all_reduce_perf_mpi is all_reduce."""
    match = _PROGRAM.match(program.rpartition("/")[2])
    return match[1] if match else None


def row_kind(data_type: str, operation: str) -> str:
    return data_type if operation in ("", "none") else f"{data_type} {operation}"
