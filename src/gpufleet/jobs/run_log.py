"""Find one run's part of a log that earlier runs and other jobs have also written to."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime

from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.log import START, START_WORDS, JobLog
from gpufleet.jobs.log_analysis.tracebacks import TRACEBACK

CLOCKS_DIFFER_S = 5

_INTERRUPTION = re.compile(
    r"\*\*\* JOB (?P<job>[0-9]{1,10}) ON \S+ CANCELLED AT .+ DUE TO (?:JOB REQUEUE|PREEMPTION|NODE FAILURE)"
)
_DEATH_BY_SIGTERM = re.compile(r"got signal: 15|killed by signal: Terminated")
_INTERRUPTED = ("REQUEUED", "PREEMPTED", "NODE_FAIL")
_KILLED = (*_INTERRUPTED, "CANCELLED", "TIMEOUT")
_MAX_TRACEBACK_LINES = 500


class RunLog:
    """`part` is the log without the lines that are known to be from another run."""

    def __init__(self, source: str, facts: JobFacts) -> None:
        self._source, self._facts = source, facts
        self.part = JobLog(source)
        self.has_end = False  # a later job's start was seen
        self.is_shared = False  # another job began to write while this one ran
        self._has_start_line = False
        self._interruptions = 0
        self._follows_interruption = False
        self._traceback: list[str] = []

    @property
    def has_start(self) -> bool:
        """Slurm logs each interruption of a run, except a failure of the script's node. So its lines are counted."""
        run, earlier = self._facts.run, len(self._facts.earlier_runs)
        # After a fault, the other ranks may write their errors after Slurm's line.
        if self._has_start_line or not self._follows_interruption or self._facts.has_recovered:
            return self._has_start_line
        if run.state in _INTERRUPTED:
            return earlier <= self._interruptions <= earlier + 1
        return self._interruptions >= earlier > 0 or run.steps is None  # without accounting, runs are not listed

    def take(self, line: str) -> None:
        if self.has_end:
            return
        if START_WORDS in line and (start := START.search(line)):
            with suppress(ValueError):
                self._take_start(int(start["job"]), datetime.fromisoformat(start["time"]).timestamp())
            return
        if not self._has_start_line and self._ends_an_earlier_run(line):
            self._begin_again()
            return
        self.part.take(line)
        if line.startswith(TRACEBACK):
            self._traceback = [line]
        elif self._traceback:
            continues = self._traceback[-1].startswith((TRACEBACK, " ")) and len(self._traceback) < _MAX_TRACEBACK_LINES
            self._traceback = [*self._traceback, line] if continues else []

    def final_traceback(self) -> JobLog:
        """The traceback at the end of the file, if there is one. The last job that wrote to the file raised it."""
        log = JobLog(self._source)
        for line in self._traceback:
            log.take(line)
        return log

    def _take_start(self, job: int, at: float) -> None:
        run, end = self._facts.run, self._facts.end
        if job == run.number and run.started_at - CLOCKS_DIFFER_S <= at <= end + CLOCKS_DIFFER_S:
            self._begin_again()
            self._has_start_line = True
        elif at >= end:
            self.has_end = True
        elif at > run.started_at or self._has_start_line:
            self.is_shared = True
        else:
            self._begin_again()
            self._follows_interruption = False

    def _ends_an_earlier_run(self, line: str) -> bool:
        """True for Slurm's line about the interruption, and for what programs print when Slurm then kills them."""
        run = self._facts.run
        if "CANCELLED AT" in line and (found := _INTERRUPTION.search(line)) and int(found["job"]) == run.number:
            self._interruptions += 1
            if run.state in _INTERRUPTED and self._interruptions > len(self._facts.earlier_runs):
                return False
            self._follows_interruption = True
            return True
        if not self._follows_interruption:
            return False
        is_from_slurm = not self.part.lines and line.startswith(("srun: ", "slurmstepd"))
        return is_from_slurm or (run.state not in _KILLED and bool(_DEATH_BY_SIGTERM.search(line)))

    def _begin_again(self) -> None:
        self.part, self._traceback = JobLog(self._source), []
