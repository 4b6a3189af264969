"""Hold what the agents report on all running jobs. Nothing here asks Slurm, reads a file or looks at a clock."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence

from gpufleet.jobs.events import RunKey
from gpufleet.jobs.progress.messages import GpuReading, Instruction, ProgressReport
from gpufleet.jobs.progress.run import Run
from gpufleet.slurm.running import Job

_ON_NODES = ("CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED")
_NEW_S = 20


class ProgressBoard:
    def __init__(self) -> None:
        self.lock = threading.Lock()  # guards `runs`
        self.runs: dict[int, Run] = {}
        self.has_news = threading.Event()
        self.has_new_job = False  # or a new run of one, so Slurm must be asked
        self._jobs_on: dict[str, tuple[Collection[int], float]] = {}

    def record_report(self, report: ProgressReport, now: float) -> Instruction:
        with self.lock:
            run = self.runs.get(report.job)
            if not run or report.node not in run.hosts:
                self._ask_slurm()
                return Instruction(min(max(report.watched_s / 4, 5), 60), look_every_s=3)
            earlier = run.views.get(report.node)
            if earlier and report.watched_s < _NEW_S and report.watched_s < earlier.report.watched_s:
                self._ask_slurm()
            run.record_report(report, now)
            writes_again = earlier and report.silent_s < run.limit_s <= earlier.report.silent_s
            if writes_again or now - run.silent_since >= run.limit_s:
                self.has_news.set()
            return run.instruction_for(report.node, now)

    def record_gpus(self, node: str, readings: Mapping[int, Sequence[GpuReading]], now: float) -> None:
        with self.lock:
            for job, gpus in readings.items():
                if job in self.runs and node in self.runs[job].hosts:
                    self.runs[job].record_gpus(node, gpus, now)
                else:
                    self._ask_slurm()

    def record_jobs_on(self, node: str, jobs: Collection[int] | None, now: float) -> None:
        """It takes no lock, because a node's report must never wait. An older agent does not list its jobs."""
        if jobs is not None:
            self._jobs_on[node] = jobs, now

    def follow_slurm(self, jobs: Iterable[Job], now: float, wall_time: float) -> None:
        with self.lock:
            earlier, self.runs = self.runs, {}
            for job in (job for job in jobs if job.state in _ON_NODES):
                run = earlier.get(job.number)
                self.runs[job.number] = run if run and RunKey.of(run.job) == RunKey.of(job) else Run(job, now)
                self.runs[job.number].follow(job, now, wall_time)

    def note_absences(self) -> None:
        """A node on which a job has no step sends no report on it. Call it with the lock held."""
        for number, run in self.runs.items():
            for node in run.hosts:
                jobs, seen_at = self._jobs_on.get(node, ((number,), 0))
                if number not in jobs:
                    run.record_absence(node, seen_at)

    def _ask_slurm(self) -> None:
        self.has_new_job = True
        self.has_news.set()
