"""Carry out the steps of repairs, in a thread of its own, so that no drain waits for a BMC or for a test."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import NoReturn

from gpufleet.bench.acceptance import launch
from gpufleet.common.service import ProblemLog
from gpufleet.controller.loop import Controller
from gpufleet.controller.nodes import attempts, ladder
from gpufleet.controller.nodes.ladder import GiveUp, Move
from gpufleet.controller.nodes.repair_records import Attempt, Outcome, RepairStep
from gpufleet.errors import UserError
from gpufleet.power import cycle
from gpufleet.slurm import nodes as slurm

_TEST_ENDS_IN_S = 120  # after its result, a test cleans up by itself

_log = logging.getLogger(__name__)


class Repairer:
    """It never drains or resumes, and what it reads from Slurm never enters the state: the main loop does both."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._state, self._lock = controller, controller.state, controller.lock
        self._problems = ProblemLog("a repair has a problem")
        self._cycled_at: dict[str, float] = {}  # each node's last power cycle that this process has seen to

    def run(self) -> NoReturn:
        while True:
            self._controller.repairs_need_round.wait()
            self._controller.repairs_need_round.clear()
            self.run_round()

    def run_round(self) -> None:
        with self._lock:
            records = sorted(self._state.records.items(), key=lambda item: item[1].drained_at[-1:])  # oldest first
            names = [name for name, each in records if each.drain or each.owns_reboot or each.owns_test]
            if not self._state.settings.repair:
                self._log_what_would_be_done(names)
        problems = []
        for name in names:
            try:
                self._attend(name)
            except UserError as error:
                problems.append(f"{name}: {error}")
            except Exception as error:  # a bug here must stop neither draining nor the other repairs
                _log.exception("%s: its repair has failed", name)
                problems.append(f"{name}: {error!r}")
        self._problems.report(" ".join(problems))
        with self._lock:
            self._controller.repair_problem = " ".join(problems)

    def _log_what_would_be_done(self, names: Iterable[str]) -> None:
        """With one save for all nodes."""
        nodes = (self._state.nodes[name] for name in names if name in self._state.nodes)
        if sum(ladder.log_what_would_be_done(self._state, node, time.time()) for node in nodes):
            self._controller.save()

    def _attend(self, name: str) -> None:
        with self._lock:
            node, record = self._state.nodes.get(name), self._state.record_of(name)
            if not node:
                return
            must_cancel, may_have_test = attempts.has_reboot_to_cancel(record, node), record.owns_test
            is_ours, attempt = record.drain is not None, record.repair.running
        if must_cancel:
            slurm.cancel_reboot(name)
        if may_have_test:
            self._follow_test(name)
        if attempt and attempt.is_unfinished_cycle and self._cycled_at.get(name) != attempt.at:
            self._cycled_at[name] = attempt.at  # the service was stopped in the middle, so the node may be off
            self._in_background(lambda: self._ask(name, attempt, was_interrupted=True))
        if is_ours and self._state.settings.repair:
            self._take_next_step(name)

    def _follow_test(self, name: str) -> None:
        """Notice a test that has died, and remove what a test has left behind."""
        is_running = launch.is_running(name)
        with self._lock:
            record, now = self._state.record_of(name), time.time()
            attempt = record.repair.running
            if attempt and attempt.step is RepairStep.TEST and not is_running:
                attempts.end(self._state, name, Outcome.INCOMPLETE, "it has ended without a result", now)
                self._controller.save_and_ask_for_round()
            last = record.repair.attempts[-1] if record.repair.attempts else None
            is_ending = is_running and last is not None and now - last.ended_at < _TEST_ENDS_IN_S
            if record.repair.step is RepairStep.TEST or record.retest or is_ending:
                return
        launch.stop_test(name)
        with self._lock:
            self._state.record_of(name).owns_test = False
            self._controller.save_and_ask_for_round()

    def _take_next_step(self, name: str) -> None:
        has_bmc = cycle.has_bmc(name)
        with self._lock:
            if not ladder.next_move(self._state, self._state.nodes[name], has_bmc, time.time()):
                return
        if slurm.jobs_on([name]):  # Slurm shows a node as idle while its jobs are suspended
            return
        node = slurm.read_nodes(name)[name]  # a person may have taken it a moment ago
        with self._lock:
            move = ladder.next_move(self._state, node, has_bmc, time.time())
            if isinstance(move, GiveUp):
                ladder.give_up(self._state, name, move, time.time())
                self._controller.save_and_ask_for_round()
            if not isinstance(move, Move) or self._controller.store.problem:
                return  # an attempt that is not on disk would not count after a reboot
            attempt = attempts.begin(self._state, name, move.step, move.why, time.time())
            self._controller.save_and_ask_for_round()
        if move.step is RepairStep.POWER_CYCLE:
            self._cycled_at[name] = attempt.at
            self._in_background(lambda: self._ask(name, attempt))
        else:
            self._ask(name, attempt)

    def _ask(self, name: str, attempt: Attempt, was_interrupted: bool = False) -> None:
        """The agent fetches the orders for a reset and for evidence by itself."""
        try:
            if attempt.step is RepairStep.REBOOT:
                self._reboot(name)
            elif attempt.step is RepairStep.POWER_CYCLE:
                self._cycle_power(name, attempt, was_interrupted)
            elif attempt.step is RepairStep.WAKE:
                slurm.power_up([name])
            elif attempt.step is RepairStep.TEST:
                launch.start_test(name)
        except UserError as error:
            with self._lock:
                attempts.note_refusal(self._state, name, attempt, str(error), time.time())
                self._controller.save_and_ask_for_round()

    def _cycle_power(self, name: str, attempt: Attempt, was_interrupted: bool) -> None:
        if not was_interrupted:
            cycle.power_cycle(name, self._may_switch)
        elif not cycle.finish_power_cycle(name, self._may_switch):
            return  # it is booting, or its power was never cut. Its report or the deadline will tell which
        with self._lock:
            if (record := self._state.record_of(name)).repair.running == attempt:
                attempts.mark_begun(record)
                self._controller.save()

    def _may_switch(self, node: slurm.Node) -> bool:
        """Only the reason counts, because Slurm may drop the drain just now, when its own wait for a reboot ends."""
        with self._lock:
            record = self._state.record_of(node.name)
            reasons = [ours.reason for ours in (record.drain, record.intent) if ours and ours.reason]
        return any(map(node.is_out_for, reasons)) and "MAINTENANCE" not in node.flags

    def _reboot(self, name: str) -> None:
        try:
            slurm.reboot(name)
        finally:
            with self._lock:  # again: if an admin has just taken the node, the main loop has seen no reboot to cancel
                self._state.records[name].owns_reboot = True

    @staticmethod
    def _in_background(work: Callable[[], None]) -> None:
        threading.Thread(target=work, daemon=True).start()
