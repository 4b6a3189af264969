"""Run a campaign's batches, and save the manifest often, so that the campaign can be resumed at any time."""

from __future__ import annotations

import time
from pathlib import Path
from threading import Event

from gpufleet.bench.campaign import progress
from gpufleet.bench.campaign.dispatch import Dispatcher, NotRun
from gpufleet.bench.campaign.schedule import Batch, Schedule
from gpufleet.bench.campaign.store import CampaignPlan
from gpufleet.bench.read import read_job, read_results
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import CampaignJob
from gpufleet.common.hostlist import fold

_SAVE_EVERY_S = 1  # with --all-pairs, the manifest has thousands of jobs
_SIMULATED = b"# SIMULATED"


class BatchRunner:
    def __init__(self, folder: Path, plan: CampaignPlan, reservation: str, stop: Event) -> None:
        self._folder, self._plan, self._stop = folder, plan, stop
        self._dispatcher = Dispatcher(folder, plan.settings, stop, plan.options.partition, reservation)
        self._manifest = Manifest.load(folder)
        self._manifest.not_run.clear()  # a resumed campaign tries these nodes again
        self._runs = read_results(folder, self._manifest)
        self._saved_at = 0.0

    def run(self) -> None:
        """When `stop` is set, this waits for the campaign's jobs to end, and raises KeyboardInterrupt."""
        schedule = Schedule(self._plan, self._manifest.criteria, lambda: self._runs, self._hosts)
        try:
            for batch in schedule.batches():
                self._run_batch(batch)
            self._manifest.not_run.update(dict.fromkeys(schedule.never_paired(), "no partner of the same hardware"))
        finally:
            self._manifest.save(self._folder)

    def _hosts(self) -> list[str]:
        return [host for host in self._manifest.nodes if host not in self._manifest.not_run]

    def _run_batch(self, batch: Batch) -> None:
        done, hosts = {job.file for job in self._manifest.jobs}, set(self._hosts())
        wanted = {task.job.file: task for task in batch.tasks if hosts.issuperset(task.job.hosts)}
        tasks = [task for file, task in wanted.items() if file not in done]
        if tasks and not self._stop.is_set():
            progress.say(batch.title)
            for count, event in enumerate(self._dispatcher.run(tasks), 1):
                progress.say(f"  {count:>{len(str(len(tasks)))}}/{len(tasks)}  {self._record(event)}")
            self._manifest.save(self._folder)
        if self._stop.is_set():
            raise KeyboardInterrupt

    def _record(self, event: CampaignJob | NotRun) -> str:
        if isinstance(event, NotRun):
            self._manifest.not_run.update(dict.fromkeys(event.hosts, event.cause))
            return f"{fold(event.hosts):<14} not run: {event.cause}"
        runs = read_job(self._folder, event, self._manifest.nodes)
        self._runs += runs
        self._manifest.jobs.append(event)
        self._manifest.versions.update({run.tool: run.version for run in runs if run.version})
        self._manifest.simulated |= _SIMULATED in (self._folder / event.file).read_bytes()
        if time.monotonic() > self._saved_at + _SAVE_EVERY_S:
            self._manifest.save(self._folder)
            self._saved_at = time.monotonic()
        return progress.outcome(event, runs)
