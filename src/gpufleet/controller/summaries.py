"""Answer `gpufleet summary`, and give its totals to Prometheus.

Each summary is made by a process of its own, at the lowest priority. So it takes no time from draining.
"""

from __future__ import annotations

import json
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from gpufleet.common import process
from gpufleet.common.convert import from_json
from gpufleet.common.metrics import MetricsFile, gauge
from gpufleet.common.service import ProblemLog, repeat_forever
from gpufleet.controller.metrics_paths import MetricsPaths
from gpufleet.controller.recorder import Recorder
from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.protocol.wire import ROOT_UID
from gpufleet.summary.question import TIMEOUT_S, Question

_WAIT_S = 20
_CATCH_UP_S = 5
_FIRST_RECORDS_S = 15
_LOOK_S = 60
_EXPORT_EVERY_S = 600


class Summaries:
    def __init__(self, settings: ServiceSettings, recorder: Recorder) -> None:
        self._recorder = recorder
        self._turns = {is_root: threading.Semaphore() for is_root in (True, False)}  # users cannot keep root waiting
        self._file = MetricsFile(MetricsPaths.of(settings.metrics_dir).summary)
        self._totals: list[str] = []
        self._exported_at = 0.0

    def answer(self, uid: int, question: Any) -> dict[str, Any]:
        asked = from_json(Question, question).as_allowed_for(None if uid == ROOT_UID else uid)
        if not self._turns[uid == ROOT_UID].acquire(timeout=_WAIT_S):
            raise UserError("gpufleet-controller is busy with other summaries. Try again in a minute.")
        try:
            self._recorder.catch_up(_CATCH_UP_S)
            summary = self._make(asked)
        finally:
            self._turns[uid == ROOT_UID].release()
        if problem := self._recorder.problem:
            summary["notes"].append(f"The history is not complete: {problem}")
        return summary

    def keep_exporting(self) -> NoReturn:
        time.sleep(_FIRST_RECORDS_S)
        repeat_forever(self.export, _LOOK_S, ProblemLog("no metrics of the GPU-hours"))

    def export(self, now: float) -> None:
        """Old totals would look current, so they go if no new ones can be made."""
        try:
            if not self._totals or abs(now - self._exported_at) >= _EXPORT_EVERY_S:
                self._totals, self._exported_at = [], now
                self._recorder.catch_up(_CATCH_UP_S)
                self._totals = list(_metrics_of(self._make(Question(names_nobody=True))))
        finally:
            is_up = gauge("history_up", "1 if the GPU-hours are being recorded", [({}, not self._recorder.problem)])
            self._file.write([*self._totals, *is_up])

    def _make(self, question: Question) -> dict[str, Any]:
        argv = ["nice", "-n", "19", sys.argv[0], "summary", str(self._recorder.path), "--json", *question.as_options()]
        try:
            done = process.run(argv, TIMEOUT_S)
            summary = dict(json.loads(done.stdout))
        except process.ToolError as error:
            raise UserError(f"the summary took over {TIMEOUT_S} s. Choose a shorter period.") from error
        except ValueError as error:
            cause = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.exit_code}"
            raise UserError(f"the summary could not be made on the controller: {cause}") from error
        if "error" in summary:
            raise UserError(summary["error"])
        return summary


def _metrics_of(summary: Mapping[str, Any]) -> Iterator[str]:
    parts = [({"part": part}, hours) for part, hours in summary["gpu_hours"].items() if part != "total"]
    yield from gauge("week_gpu_hours", "Where the GPU-hours of the last 7 days went", parts)
    rate = summary["failure_rate"] and summary["failure_rate"]["per_1000_node_days"]
    for name, meaning, value in (
        ("incidents", "The incidents of the last 7 days", len(summary["incidents"])),
        ("failures_per_1000_node_days", "How often faults have ended jobs in the last 7 days", rate),
        ("effective_training_ratio", "Of the long jobs of the last 7 days; an estimate", summary["effective_ratio"]),
    ):
        yield from gauge(f"week_{name}", meaning, [({}, value)])
