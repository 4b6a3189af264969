"""Judge the running jobs, publish their hangs, and log each hang and straggler once. It never changes a job or node."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.files import explained, write_atomically
from gpufleet.common.service import ProblemLog
from gpufleet.common.stored import Format
from gpufleet.controller.loop import Controller
from gpufleet.errors import UserError
from gpufleet.jobs.events import Hang, JobEvent, RunKey
from gpufleet.jobs.progress import hangs, stragglers
from gpufleet.jobs.progress.run import Run
from gpufleet.slurm import running

_FORMAT = Format("gpufleet hangs and stragglers", 1)
_LONGEST_PAUSE_S = 10
_SHORTEST_PAUSE_S = 1
_JOBS_LAST_S = 30
_JOBS_LAST_AT_LEAST_S = 4  # however many jobs start
_LATE_S = 120  # beyond the interval of the checks

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trouble:
    """One whose start is in the audit log, and whose end is not."""

    job: RunKey
    node: str
    gpu: int | None = None  # of a straggler; None for a hang


class _Verdicts(NamedTuple):
    hangs: dict[RunKey, Hang]
    begun: dict[Trouble, str]
    ended: dict[Trouble, str]


class ProgressWatch:
    def __init__(self, controller: Controller, folder: Path) -> None:
        self._controller, self._board = controller, controller.progress
        self._file = folder / "state-of-hangs.json"
        self._problems = ProblemLog("hangs and stragglers are not found")
        self._jobs_read_at, self._rest_s = float("-inf"), 0.0
        self._is_file_refused = False  # a damaged or newer file is left as it is
        self._troubles = self._load()

    def run(self) -> NoReturn:
        while True:
            self._board.has_news.clear()
            self.run_round()
            time.sleep(_SHORTEST_PAUSE_S)
            self._board.has_news.wait(_SHORTEST_PAUSE_S if self._board.has_new_job else _LONGEST_PAUSE_S)

    def run_round(self) -> None:
        verdicts = _Verdicts({}, {}, {})  # what is unknown is not a hang
        try:
            verdicts = self._current_verdicts()
            self._problems.report("")
        except UserError as error:
            self._problems.report(str(error))
        except Exception as error:  # draining must go on
            self._problems.report(repr(error))
        self._publish(verdicts)

    def _current_verdicts(self) -> _Verdicts:
        age_s, board = time.monotonic() - self._jobs_read_at, self._board
        is_old = age_s >= _JOBS_LAST_S and bool(board.runs or self._troubles)
        if is_old or (board.has_new_job and age_s >= max(_JOBS_LAST_AT_LEAST_S, self._rest_s)):
            self._read_jobs()
            return self._judge()
        verdicts = self._judge()
        # The job may have been suspended a moment ago, or its new output may be Slurm's note that it is cancelled.
        if verdicts.ended or verdicts.hangs.keys() - self._controller.state.hangs.keys():
            self._read_jobs()
            return self._judge()
        return verdicts

    def _read_jobs(self) -> None:
        self._board.has_new_job = False
        jobs = running.read_jobs()
        self._jobs_read_at, self._rest_s = time.monotonic(), running.rest_after_s(len(jobs))
        self._board.follow_slurm(jobs, self._jobs_read_at, time.time())

    def _judge(self) -> _Verdicts:
        now = time.monotonic()
        oldest, clock_offset = now - self._controller.state.settings.interval_s - _LATE_S, time.time() - now
        with self._board.lock:
            self._board.note_absences()
            runs = {RunKey.of(run.job): run for run in self._board.runs.values()}
            hung = {job: hang for job, run in runs.items() if (hang := hangs.judge(run, oldest, clock_offset))}
            slow = {(trouble.node, trouble.gpu) for trouble in self._troubles}
            gpus = {
                Trouble(job, *gpu): sign
                for job, run in runs.items()
                for gpu, sign in stragglers.judge(run, oldest).items()
                if sign or gpu in slow
            }
            ended = dict(self._ended(runs, gpus))
        told = {trouble.job for trouble in self._troubles if trouble.gpu is None}
        begun = {Trouble(job, hang.node): hang.summary for job, hang in hung.items() if job not in told}
        begun.update({trouble: sign for trouble, sign in gpus.items() if sign and trouble not in self._troubles})
        return _Verdicts(hung, begun, ended)

    def _ended(self, runs: Mapping[RunKey, Run], gpus: Mapping[Trouble, str]) -> Iterator[tuple[Trouble, str]]:
        """A trouble ends only when that is seen, and not when reports are missing."""
        for trouble in self._troubles:
            run = runs.get(trouble.job)
            if not run:
                yield trouble, "the run has ended"
            elif trouble.gpu is None and run.writes:
                yield trouble, "it writes again"
            elif gpus.get(trouble) == "":
                yield trouble, f"GPU {trouble.gpu} on {trouble.node} keeps up with the job's other GPUs again"

    def _publish(self, verdicts: _Verdicts) -> None:
        controller, state, now = self._controller, self._controller.state, time.time()
        with controller.lock:
            has_changed = verdicts.hangs.keys() != state.hangs.keys()
            state.hangs = verdicts.hangs
            for trouble, detail in verdicts.ended.items():
                event = JobEvent.HANG_ENDED if trouble.gpu is None else JobEvent.STRAGGLER_ENDED
                state.log_job(event, trouble.job, trouble.node, detail, now)
            for trouble, detail in verdicts.begun.items():
                event = JobEvent.HANG if trouble.gpu is None else JobEvent.STRAGGLER
                state.log_job(event, trouble.job, trouble.node, detail, now)
            if verdicts.begun or verdicts.ended:
                controller.save()
        if has_changed:
            controller.jobs_need_round.set()
        if verdicts.begun or verdicts.ended:
            self._troubles = [*(each for each in self._troubles if each not in verdicts.ended), *verdicts.begun]
            self._save()

    def _load(self) -> list[Trouble]:
        try:
            if self._file.exists():
                return _FORMAT.load(self._file, lambda saved: from_json(list[Trouble], saved["troubles"]))
        except UserError as error:
            _log.error("a hang or straggler may be logged twice: %s", error)
            self._is_file_refused = True
        return []

    def _save(self) -> None:
        """Only root may read it, because it names jobs and their owners."""
        try:
            if not self._is_file_refused:
                with explained(f"{self._file}: cannot be written", "Check its folder."):
                    write_atomically(self._file, _FORMAT.as_text({"troubles": to_json(self._troubles)}), 0o600)
        except UserError as error:
            _log.error("after a restart, a hang or straggler may be logged twice: %s", error)
