"""Carry out the controller's orders: each at most once, in a thread of its own, and never late.

The code of each step is imported only when it is needed, so that a healthy node's agent uses no memory for it.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.findings import one_line
from gpufleet.health import boot_state
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import HealthSettings
from gpufleet.protocol.reports import AgentTask, Order, OrderResult

_FORMAT = Format("gpufleet agent order", 1)
_LIMIT_S = 300.0
_MAX_AGE_S = 600  # munge lets two clocks differ by half of that
_INTERRUPTED = "the agent or the node stopped in the middle"

_log = logging.getLogger(__name__)


class Orders:
    """`on_result` is called when `result` has changed. Whoever runs nvidia-smi in the agent holds `gpus_lock`."""

    def __init__(self, settings: HealthSettings, log: KernelLog, on_result: Callable[[], None]) -> None:
        self._settings, self._kernel_log, self._on_result = settings, log, on_result
        self._file = Path(settings.state_dir, "order.json")
        self._supervisor, self._worker = threading.Thread(), threading.Thread()
        self._standing: Order | None = None
        self.gpus_lock = threading.Lock()
        self.gpus_started_at = 0.0  # in time.monotonic(): at the boot, or at the newest reset
        self.result: OrderResult | None = None
        self._unknown_until = 0.0
        try:
            self.result = _FORMAT.load(self._file, _result_in) if self._file.exists() else None
        except UserError as error:  # it is not known which order that was, so no earlier one is carried out
            _log.error("%s", error)
            self._unknown_until = time.time()

    def restore_after_kill(self) -> None:
        """Call it before the first run of the checks."""
        if not (self._unknown_until or (self.result and not self.result.succeeded)):
            return
        from gpufleet.agent.gpu_reset import GpuReset

        try:
            GpuReset(Path(self._settings.state_dir), self._kernel_log).restore()
        except (OSError, UserError) as error:
            _log.error("an unfinished GPU reset: %s", error)

    def take(self, order: Order | None) -> None:
        """Call it for each answer. An order that comes while another runs is dropped: if it holds, it comes again."""
        self._standing = order
        if order and not (self._supervisor.is_alive() or (self.result and order.at <= self.result.order_at)):
            self._supervisor = threading.Thread(target=self._supervise, args=(order,), daemon=True)
            self._supervisor.start()

    def _supervise(self, order: Order) -> None:
        _log.info("%s: ordered by the controller", order.task.value)
        try:
            self._require_current(order)
            self._save(OrderResult(order.at, False, _INTERRUPTED))  # first, so that it never runs twice
            result = self._within_limit(order)
            self._save(result)
        except UserError as error:
            result = OrderResult(order.at, False, one_line(str(error)))
        _log.info("%s: %s: %s", order.task.value, "done" if result.succeeded else "failed", result.detail)
        self.result = result
        self._on_result()

    def _require_current(self, order: Order) -> None:
        if order.at < max(time.time() - _MAX_AGE_S, boot_state.booted_at(), self._unknown_until):
            raise UserError("the order has come too late, or the node's clock is wrong")
        if self._worker.is_alive():
            raise UserError("the previous order still hangs")

    def _within_limit(self, order: Order) -> OrderResult:
        """The checks pause during a reset: their nvidia-smi would block it, and they would find stopped services."""
        results: list[OrderResult] = []
        deadline, is_reset = time.monotonic() + _LIMIT_S, order.task is AgentTask.RESET_GPUS
        self._worker = threading.Thread(target=lambda: results.append(self._carry_out(order, deadline)), daemon=True)
        with self.gpus_lock if is_reset else nullcontext():
            if order != self._standing:  # as when an admin has resumed the node during a slow run of the checks
                raise UserError("the controller has withdrawn the order")
            self._worker.start()
            self._worker.join(max(0, deadline - time.monotonic()))
            if is_reset and results and results[0].succeeded:
                self.gpus_started_at = time.monotonic()
        return results[0] if results else OrderResult(order.at, False, f"it has not ended in {_LIMIT_S:g} s")

    def _carry_out(self, order: Order, deadline: float) -> OrderResult:
        try:
            return OrderResult(order.at, True, self._run_step(order.task, deadline))
        except UserError as error:
            return OrderResult(order.at, False, one_line(str(error)))
        except Exception as error:  # a bug here must not end the reports
            _log.exception("%s has failed", order.task.value)
            return OrderResult(order.at, False, one_line(repr(error)))

    def _run_step(self, task: AgentTask, deadline: float) -> str:
        from gpufleet.agent import archives, gpu_reset

        if task is AgentTask.RESET_GPUS:
            return gpu_reset.GpuReset(Path(self._settings.state_dir), self._kernel_log).run(deadline)
        return archives.collect(self._settings)

    def _save(self, result: OrderResult) -> None:
        _FORMAT.save(self._file, {"result": to_json(result)}, make_folder=True)


def _result_in(document: dict[str, object]) -> OrderResult:
    return from_json(OrderResult, document["result"])
