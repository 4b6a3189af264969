"""Watch the progress of the jobs on this node. gpufleet-controller says when it wants to hear of each again."""

from __future__ import annotations

import logging
import threading
import time
from pathlib import Path
from typing import NoReturn

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.file_events import NAMES_CHANGED, FileEvents
from gpufleet.common.service import ProblemLog
from gpufleet.errors import UserError
from gpufleet.jobs.cgroups import JobCgroups, pids_in, slurms_pids_in
from gpufleet.jobs.progress.messages import Instruction, ProgressReport
from gpufleet.jobs.progress.nccl_socket import NcclView, NcclWatch
from gpufleet.jobs.progress.output import OutputWatch
from gpufleet.jobs.progress.processes import ProcessWatch
from gpufleet.protocol.client import Client

_FIND_EVERY_S = 5  # where no event tells of a new job, and at most while many come and go
_LONGEST_SLEEP_S = 300
_AT_FIRST = Instruction(report_in_s=10, look_every_s=3)  # a shorter job causes no message
_RETRY_S = 15

_log = logging.getLogger(__name__)


class JobWatches:
    """Each job has a thread, so that a job whose mounts or sockets hang delays no other."""

    def __init__(self, node: str, client: Client, cgroups: JobCgroups) -> None:
        self._node, self._client, self._cgroups = node, client, cgroups
        self.numbers: tuple[int, ...] | None = None  # of the jobs that are here now
        self._ends: dict[tuple[int, int], threading.Event] = {}

    def run(self) -> NoReturn:
        events = FileEvents()
        while True:
            are_watched = [events.watch(parent, NAMES_CHANGED) for parent in self._cgroups.parents()]
            gives_events = all(are_watched) and not self._cgroups.has_job_without_number()
            self.find_jobs()  # last, because no event tells of a number that shows in between
            time.sleep(_FIND_EVERY_S)
            if gives_events:
                events.wait(_LONGEST_SLEEP_S)

    def find_jobs(self) -> None:
        """A requeued job has the same number, but its new cgroup has another inode."""
        folders = self._cgroups.folders()
        runs = {(job, _inode(folder)) for job, folder in folders.items()}
        for run in self._ends.keys() - runs:
            self._ends.pop(run).set()
        for run in runs - self._ends.keys():
            self._ends[run] = threading.Event()
            watch = JobWatch(self._node, run[0], folders[run[0]], self._client, time.monotonic())
            threading.Thread(target=watch.run, args=[self._ends[run]], daemon=True).start()
        self.numbers = tuple(folders)


class JobWatch:
    def __init__(self, node: str, job: int, folder: str, client: Client, now: float) -> None:
        self._node, self._job, self._folder, self._client = node, job, folder, client
        self._output, self._processes, self._nccl = OutputWatch(job), ProcessWatch(now), NcclWatch()
        self._found_at = self._wrote_at = now
        self._instruction, self._report_at = _AT_FIRST, now + _AT_FIRST.report_in_s
        self._problems = ProblemLog(f"a hang of job {job} cannot be seen")

    def run(self, has_ended: threading.Event) -> None:
        try:
            while not has_ended.wait(self.step()):
                pass
        except Exception:  # the checks of the node must go on
            _log.exception("job %s is no longer watched", self._job)
        self._output.remove_heartbeat()

    def step(self) -> float:
        """Returns the time until the next step. Without output of its own, a node only looks when it reports."""
        if (self._look() and self._instruction.awaits_output) or time.monotonic() >= self._report_at:
            self._deliver(self._report())
        left_s = max(0, self._report_at - time.monotonic())
        return min(left_s, self._instruction.look_every_s) if self._output.has_output else left_s

    def _look(self) -> bool:
        try:
            has_written = self._output.has_advanced(pids_in(self._folder), slurms_pids_in(self._folder))
        except PermissionError as error:
            self._problems.report(str(error))
            has_written = True  # what is unknown is not a hang
        if has_written:
            self._wrote_at = time.monotonic()
            self._nccl.forget()
        return has_written

    def _report(self) -> ProgressReport:
        pids, wants_evidence = pids_in(self._folder), self._instruction.wants_evidence
        survey, nccl = self._processes.survey(pids, time.monotonic(), wants_evidence), NcclView()
        if wants_evidence:
            nccl = self._nccl.look(pids, survey.nccl_ports)
            self._look()  # NCCL may have taken many seconds
        now = time.monotonic()
        return ProgressReport(
            self._node,
            self._job,
            watched_s=now - self._found_at,
            silent_s=now - self._wrote_at,
            has_output=self._output.has_output,
            moves_data=survey.moves_data,
            processes=survey.processes,
            nccl_moves=nccl.moves,
            late_ranks=nccl.late,
        )

    def _deliver(self, report: ProgressReport) -> None:
        try:
            self._instruction = from_json(Instruction, self._client.ask("progress", **to_json(report)))
        except UserError:  # the agent logs an outage when it reports on the node
            self._instruction = Instruction(_RETRY_S, self._instruction.look_every_s)
        self._report_at = time.monotonic() + self._instruction.report_in_s


def _inode(folder: str) -> int:
    try:
        return Path(folder).stat().st_ino
    except OSError:
        return 0
