"""The agent runs the checks on a schedule, follows the kernel log in between, reports, and carries out orders."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from gpufleet.agent import metrics
from gpufleet.agent.job_watch import JobWatches
from gpufleet.agent.log_follower import LogFollower
from gpufleet.agent.orders import Orders
from gpufleet.agent.settling import allow_for_start
from gpufleet.common.convert import from_json, to_json
from gpufleet.common.metrics import MetricsFile
from gpufleet.common.service import start_service_thread
from gpufleet.containers.pyxis_nodes import has_pyxis
from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.health import serials
from gpufleet.health.checker import Checker, CheckResults
from gpufleet.jobs.cgroups import CGROUPS
from gpufleet.jobs.sampler import Sampler
from gpufleet.protocol.client import Client
from gpufleet.protocol.reports import Clearance, NodeReport, Order, OrderResult
from gpufleet.protocol.settings import ServiceSettings

_RETRY_S = 2, 5  # a time in between, so that the nodes do not all return at once after an outage
_ASK_FOR_ORDERS_S = 2
_PAUSE_IN_REPAIR_S = 5  # between two runs of the checks
_FLOOD_PAUSE_S = 1  # a flood of kernel messages must not cause a flood of reports
_REPORTS_WITHOUT_PAUSE = 4  # a fault often comes just after a warning, and must not wait behind it

_log = logging.getLogger(__name__)


class _CheckRun(NamedTuple):
    results: CheckResults
    ended_at: float
    cleared_at: float
    order_result: OrderResult | None  # as it was when the run began


class Agent:
    """Each task has a thread, so that a hung tool, controller or job delays none of the others."""

    def __init__(self, settings: ServiceSettings, checker: Checker, client: Client, cgroups: Path = CGROUPS) -> None:
        self._settings, self._checker, self._client = settings, checker, client
        self._metrics = MetricsFile(Path(settings.metrics_dir, "health.prom"))
        self._latest: _CheckRun | None = None
        self._clearance: Clearance | None = None
        self._report_now, self._check_now = threading.Event(), threading.Event()
        self._sampler, self._sample_now = Sampler(cgroups), threading.Event()
        self._gpu_minors: dict[str, int] = {}
        self._watches = JobWatches(settings.node_name, client, self._sampler.jobs)
        self._logged: dict[str, object] = {}
        self._orders = Orders(checker.settings, checker.log, self._after_order)
        self._is_in_repair = self._may_get_order = False

    def run(self) -> NoReturn:
        start_service_thread(self._check_on_schedule)
        start_service_thread(self._follow_log)
        start_service_thread(self._sample_after_checks)
        start_service_thread(self._watches.run)
        self._report_when_due()

    def check(self) -> None:
        clearance, cleared_at = self._clearance, self._latest.cleared_at if self._latest else 0
        if clearance and clearance.at != cleared_at:
            cleared_at = clearance.at  # even if clearing fails: until then, this node's faults drain nothing
            try:
                self._checker.log.clear(clearance.log_position)
            except UserError as error:
                _log.error("the logged faults still count, so release the node again: %s", error)
        with self._orders.gpus_lock:
            order_result, since_start_s = self._orders.result, time.monotonic() - self._orders.gpus_started_at
            results = allow_for_start(self._checker.run(), since_start_s)
        self._latest = _CheckRun(results, time.time(), cleared_at, order_result)

    def report(self) -> bool:
        """False if it must be tried again. Until the first run has ended there is nothing to report."""
        run = self._latest
        if not run:
            return True
        position = self._checker.log.position()  # first, so that a release never covers a fault that was not reported
        results = run.results.with_log(self._checker.log.findings())
        self._metrics.write(metrics.of_node(results, run.ended_at, self._settings.stale_after_s))
        summaries = "; ".join(finding.summary for finding in results.findings) or "nothing found"
        kinds = {(finding.check, finding.status) for finding in results.findings}
        self._log_change("verdict", kinds, f"{results.status.value}: {summaries}")
        self._gpu_minors.update({gpu.address: gpu.minor for gpu in results.gpus if gpu.minor is not None})
        name = self._settings.node_name
        self._may_get_order = self._settings.repair and results.status is Status.FAIL
        newest = self._orders.result  # a success waits for a run that began after it, or the old faults would undo it
        done = newest if newest and not newest.succeeded else run.order_result
        report = NodeReport(name, results.findings, run.ended_at, time.time(), position, run.cleared_at)
        report = replace(report, order_result=done, gpu_minors=self._gpu_minors, jobs=self._watches.numbers)
        report = replace(report, has_pyxis=has_pyxis())
        return self._deliver(replace(report, gpu_serials=self._serials()) if results.status is Status.FAIL else report)

    def _serials(self) -> dict[str, str]:
        """From the saved list, which also has a GPU that no longer answers."""
        with suppress(OSError, UserError):  # the checks report a damaged list
            return {address: board.serial for address, board in serials.load(self._checker.settings).items()}
        return {}

    def _deliver(self, report: NodeReport) -> bool:
        try:
            answer = self._client.ask("report", **to_json(report))
        except UserError as error:
            self._log_change("delivery", str(error), f"will try again: {error}")
            return False
        self._log_change("delivery", "", "the controller has the report")
        clearance = from_json(Clearance, answer["clearance"]) if answer["clearance"] else None
        if clearance and clearance != self._clearance:
            self._clearance = clearance
            self._check_now.set()
        self._follow_repair(answer)
        return True

    def _follow_repair(self, answer: Mapping[str, Any]) -> None:
        """During an upgrade, the controller may be older than the agent, and know no repairs."""
        order = from_json(Order, answer["order"]) if answer.get("order") else None
        was_in_repair, self._is_in_repair = self._is_in_repair, bool(order or answer.get("in_repair"))
        if not was_in_repair and self._is_proving_repair():
            self._check_now.set()
        self._orders.take(order)

    def _after_order(self) -> None:
        self._report_now.set()
        self._check_now.set()

    def _pause_between_reports(self) -> float | None:
        """Orders come only in answers. A healthy node reports only after a run of the checks."""
        return _ASK_FOR_ORDERS_S if self._is_in_repair or self._may_get_order else None

    def _is_proving_repair(self) -> bool:
        """Never after a failed run, so that a soft fault needs as long as ever to count."""
        return bool(self._is_in_repair and self._latest and self._latest.results.status is not Status.FAIL)

    def _wait_for_next_run(self) -> None:
        interval_s = self._settings.interval_s
        pause_s = min(_PAUSE_IN_REPAIR_S, interval_s)
        if not (self._check_now.wait(pause_s) or self._is_proving_repair()):
            self._check_now.wait(interval_s - pause_s)

    def _log_change(self, topic: str, state: object, message: str) -> None:
        if self._logged.get(topic) != state:
            self._logged[topic] = state
            _log.info(message)

    def _report_when_due(self) -> NoReturn:
        is_delivered, next_at = True, 0.0
        while True:
            self._report_now.wait(self._pause_between_reports() if is_delivered else random.uniform(*_RETRY_S))
            self._report_now.clear()
            is_delivered, now = self.report(), time.monotonic()
            next_at = max(next_at, now - _REPORTS_WITHOUT_PAUSE * _FLOOD_PAUSE_S) + _FLOOD_PAUSE_S
            time.sleep(max(0, next_at - now))

    def _check_on_schedule(self) -> NoReturn:
        self._orders.restore_after_kill()
        while True:
            self._check_now.clear()
            self.check()
            self._report_now.set()
            self._sample_now.set()
            self._wait_for_next_run()

    def _sample_after_checks(self) -> NoReturn:
        while True:
            self._sample_now.wait()
            self._sample_now.clear()
            with suppress(OSError, UserError):  # a lost sample is not worth a retry, and `report` logs an outage
                if self._latest and (sample := self._sampler.sample(self._latest.results.gpus)):
                    self._client.ask("samples", node=self._settings.node_name, **sample)

    def _follow_log(self) -> NoReturn:
        follower = LogFollower(self._checker.log, self._checker.settings)
        while True:
            if follower.wait(self._settings.interval_s):
                self._report_now.set()
