"""Parse the text output of nccl-tests, mixed with other output of the job and its launcher."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from gpufleet.bench.parse import mistakes
from gpufleet.bench.parse.nccl_debug import NcclLog
from gpufleet.bench.parse.nccl_run import NOT_MPI, NcclRun, collective_of
from gpufleet.bench.parse.nccl_table import Table
from gpufleet.bench.parse.numbers import number
from gpufleet.bench.parse.preamble import Preamble
from gpufleet.bench.runs import LAUNCHER, NCCL, GpuDirect, Mistake, ToolRun
from gpufleet.bench.tuning import nccl_variables

LAUNCHER_ERROR = re.compile(
    r"srun: error: (?!WARNING)|DUE TO (?:TIME LIMIT|NODE FAILURE)|Segmentation fault|Bus error|oom.kill"
    r"|exited on signal|mpirun (?:detected|noticed|was unable)|MPI_ABORT was invoked"
)
START_ERROR = re.compile(r"execve\(\)|command not found|error while loading shared libraries")
NOT_STARTED = "the program could not be started: check its path and modules"

_ONLY_DEBUG_LINES = "it holds NCCL's debug lines, but no output of nccl-tests"
_TASK_DIED = re.compile(r"srun: error: \S+: tasks? [0-9]")
_TEST_ERROR = re.compile(
    r"Test (?:NCCL |CUDA |MPI )?failure \S+:\d|Test timeout"
    r"|(?:Cuda|NCCL) failure \S+\.(?:cu|h):\d|Invalid number of GPUs"
)
_MESSAGE = re.compile(
    r"#\s*(?:nccl-tests version (?P<version>\S+)(?:.*nccl-library=(?P<library>\d+))?"
    r"|Collective test starting: (?P<starting>\S+)"
    r"|(?P<settings>nThread\s+\d)"
    r"|(?P<devices>Using devices)"
    r"|Rank\s+(?P<rank>[0-9]{1,7})\s+(?:Group\s+(?P<split>\d+)\s+)?(?:Pid\s+\d+\s+)?on\s+(?P<host>\S+)"
    r"\s+device\s+\d+\s+\[[^\]]*\]\s*(?P<gpu>.*)"
    r"|(?P<heading>(?:size\s+count|bytes\s+N)\s+type\s.*))"
)
# People delete the leading # when they paste a log, because Markdown shows it as a heading.
_WITHOUT_ITS_HASH = re.compile(r"nThread |Using devices$|Rank |size |Collective test |nccl-tests version ")
_FOOTER = re.compile(
    r"(?:Out of bounds values\s*:\s*(?P<wrong>\d+)|Avg bus bandwidth\s*:\s*(?P<average>[^\s`]+))(?P<word>.*)"
)
# nccl-tests prints these in every run. Skipping them saves the slow search for errors and headings.
_NOTHING_TO_READ = re.compile(r"#(?: Collective test concluded: \w+)?")
_USAGE = re.compile(r"USAGE: (\S*_perf\w*)")
_ONE_NIC = re.compile(r"NCCL_IB_HCA set (?:by environment )?to =?(\w+_\d+)(?::\d)?\.?$")

# A run prints these parts in this order; older versions omit the first ones. An earlier part starts a new run.
_VERSION, _STARTING, _SETTINGS, _DEVICES, _RANKS, _HEADING, _ROWS, _END = range(1, 9)


class NcclText:
    def __init__(self, file: str) -> None:
        self._file = file
        self._runs: list[NcclRun] = []
        self._table = Table()
        self._step = _END
        self._line = 0
        self._preamble: Preamble | None = None  # for the next run
        self._log = NcclLog()  # for the next run
        self._exported: list[str] = []
        self._early_failure = NcclRun()  # errors before any header; they count only if the file holds a test

    def feed(self, number: int, line: str, task: int) -> None:
        self._line = number
        if line[0].isalpha() and _WITHOUT_ITS_HASH.match(line):
            line = f"# {line}"
        if "#" in line and (message := _MESSAGE.search(line)):
            self._message(message, task)
        elif ("bounds" in line or "Avg" in line) and (footer := _FOOTER.search(line)):
            self._footer(footer)
        elif row := self._table.read(line, self._runs[-1].hosts.values() if self._runs else ()):
            self._reach(_ROWS, repeats=True).rows.append(row)
            if ":" in line:  # an error follows the cells that were printed so far
                self._other(line)
        elif not _NOTHING_TO_READ.fullmatch(line):
            self._other(line)

    def finish(self) -> list[tuple[int, ToolRun]]:
        if self._early_failure.errors and any(draft.hosts for draft in self._runs):
            self._runs.insert(0, self._early_failure)
        if any(route.on_sockets or route.gpudirect is GpuDirect.MISSING for route in self._log.routes(())):
            self._runs.append(NcclRun(self._line, log=self._log, invalid=_ONLY_DEBUG_LINES))
        for draft in self._runs:
            draft.test = draft.test or draft.preamble.test(draft.could_be())
        not_mpi = {draft.test for draft in self._runs if draft.invalid == NOT_MPI}
        for draft in self._runs:  # task 0 ran without MPI too
            if draft.test in not_mpi and len(set(draft.hosts.values())) <= 1:
                draft.invalid = NOT_MPI
        runs = [draft.to_run(self._file) for draft in self._runs]
        alone = Counter(test for test, hosts in {(run.test, run.hosts) for run in runs} if len(hosts) == 1)
        doubt = "each node ran alone: if they were launched as one job, nccl-tests was built without MPI=1"
        return [
            (draft.line, replace(run, notes=(*run.notes, doubt)) if len(run.hosts) == 1 < alone[run.test] else run)
            for draft, run in zip(self._runs, runs)
        ]

    def _reach(self, step: int, repeats: bool = False) -> NcclRun:
        if step < self._step or (step == self._step and not repeats):
            preamble = self._preamble or Preamble()
            preamble.variables[:0] = self._exported
            self._runs.append(NcclRun(self._line, preamble=preamble, log=self._log))
            self._log, self._table = NcclLog(), Table() if step < _ROWS else self._table
        self._step, self._preamble = step, None  # text printed inside a run does not name the next run
        return self._runs[-1]

    def _message(self, message: re.Match[str], task: int) -> None:
        if message["version"]:
            run = self._reach(_VERSION)
            run.version = f"nccl-tests {message['version']}"
            if message["library"]:
                run.version += f", NCCL {message['library']}"
        elif message["starting"]:
            run = self._reach(_STARTING)
            run.test = collective_of(message["starting"]) or message["starting"]
        elif message["rank"]:
            run, rank = self._reach(_RANKS, repeats=True), int(message["rank"])
            if rank in run.hosts:
                run.invalid = NOT_MPI
            run.hosts[rank] = message["host"]
            run.gpus.add(" ".join(message["gpu"].split()))
            run.splits.add(message["split"])
        elif message["heading"]:
            run = self._reach(_HEADING)
            self._table = Table(message["heading"].split())
            run.columns = [name for name in ("op", "redop", "root") if name in message["heading"].split()]
        else:
            run = self._reach(_SETTINGS if message["settings"] else _DEVICES)
        if task:  # under MPI only task 0 prints
            run.invalid = NOT_MPI

    def _footer(self, footer: re.Match[str]) -> None:
        if not self._runs:
            self._reach(_ROWS)
        run, failed = self._runs[-1], "FAILED" in footer["word"]
        if footer["wrong"]:
            run.out_of_bounds |= failed or footer["wrong"].strip("0") != ""
            return
        if run.average and run.average == number(footer["average"]) and run.hosts and not run.invalid:
            return  # the text quotes the footer that was already read
        if run.ended:
            self._merge_interleaved_runs()
        run.ended, run.average, run.below_minimum = True, number(footer["average"]), failed
        self._step, self._preamble = _END, None

    def _merge_interleaved_runs(self) -> None:
        """One table with two footers means that separate tests printed at once. Merge their pieces into one run."""
        run = self._runs.pop()
        run.invalid = NOT_MPI
        while self._runs and not self._runs[-1].ended and not self._runs[-1].errors:
            piece = self._runs.pop()
            run.test, run.preamble = piece.test or run.test, piece.preamble
        self._runs.append(run)

    def _other(self, line: str) -> None:
        if "NCCL INFO" in line or "NCCL WARN" in line:
            self._debug(line)
        elif "_perf" in line and START_ERROR.search(line):
            self._not_started(line)
        elif mistake := mistakes.BEFORE_THE_HEADER.in_line(line):
            self._not_launched(line, mistake)
        elif _TEST_ERROR.search(line) or (self._runs and LAUNCHER_ERROR.search(line)):
            self._error(line)
        elif _TASK_DIED.search(line):
            self._early_failure.add_error(line)
        elif usage := _USAGE.search(line):
            run = self._reach(_VERSION)
            run.test, run.invalid = collective_of(usage[1]), "it printed its usage: this version lacks one of the flags"
            self._step = _END
        elif not self._explains_an_error(line):
            self._preamble = self._preamble or Preamble()
            self._preamble.feed(line)
            if "NCCL_" in line:
                (self._exported if "export NCCL_" in line else self._preamble.variables).extend(nccl_variables(line))

    def _debug(self, line: str) -> None:
        (self._log if self._step == _END else self._runs[-1].log).feed(line)
        if self._step != _END and (nic := _ONE_NIC.search(line)):
            self._runs[-1].rail = nic[1]
        if "NCCL WARN" in line and not self._explains_an_error(line) and _TEST_ERROR.search(line):
            self._error(line)

    def _explains_an_error(self, line: str) -> bool:
        """Record a launch mistake. NCCL continues after some warnings, so it counts only if the run stops early."""
        mistake = mistakes.DURING_A_TEST.in_line(line) if self._runs and not self._runs[-1].ended else None
        if mistake and not self._runs[-1].mistake:
            self._runs[-1].mistake, self._runs[-1].mistake_line = mistake, line[:300]
        return bool(mistake)

    def _not_launched(self, line: str, mistake: Mistake) -> None:
        """If the last run has listed its ranks, it was launched. The error then belongs to a new run."""
        if not self._runs or self._runs[-1].hosts or self._runs[-1].rows or self._runs[-1].ended:
            self._step = _END
            self._reach(_END).tool = NCCL if mistake is mistakes.REFUSED_FLAGS else LAUNCHER
        self._runs[-1].mistake = self._runs[-1].mistake or mistake
        self._runs[-1].add_error(line)

    def _not_started(self, line: str) -> None:
        """Every task prints this error. Together they count as one run."""
        if not self._runs or self._runs[-1].invalid != NOT_STARTED:
            self._step = _END
            self._reach(_END).invalid = NOT_STARTED
        self._runs[-1].add_error(line)

    def _error(self, line: str) -> None:
        """An error after a normal ending belongs to a new run, which failed before it printed its header."""
        last = self._runs[-1] if self._runs else None
        if last is None or (last.ended and not (last.wrong_values or last.below_minimum or last.invalid)):
            last = self._reach(_END)
        last.add_error(line)
        self._explains_an_error(line)
