"""The loop that brings Slurm into line with the policy."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from gpufleet.common.metrics import MetricsFile
from gpufleet.controller import metrics, roster
from gpufleet.controller.job_service import JobService
from gpufleet.controller.nodes.policy import plan
from gpufleet.controller.nodes.reasons import with_checksum
from gpufleet.controller.nodes.records import Step
from gpufleet.controller.status import ClusterStatus, overview
from gpufleet.controller.store import StateStore
from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.settings import Settings
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.sleep import Sleep, read_sleep

_LONGEST_PAUSE_S = 10  # how late a person's drain or resume, or the end of a lease, is noticed
_SHORTEST_PAUSE_S = 0.2  # spares slurmctld when all nodes have news at once

_log = logging.getLogger(__name__)


class Controller:
    """`lock` guards the attributes. It is never held while Slurm is asked, so reports arrive even if that hangs."""

    def __init__(self, settings: Settings, store: StateStore) -> None:
        self.store = store
        self.jobs = JobService(settings)  # has a lock of its own
        self.state = store.load(settings, time.time())
        self.nodes: dict[str, slurm.Node] = {}
        self._sleep: dict[str, Sleep] = {}
        self.problem = "Slurm has not answered yet."
        self.lock = threading.Condition()
        self._news = threading.Event()
        self._rounds_begun = self._rounds_ended = 0
        self._journalled = self.state.event_count
        self._metrics = MetricsFile(Path(settings.metrics_dir, "controller.prom"))

    def run(self) -> NoReturn:
        while True:
            self._news.clear()
            self.reconcile()
            time.sleep(_SHORTEST_PAUSE_S)
            self._news.wait(min(self.state.settings.interval_s, _LONGEST_PAUSE_S))

    def reconcile(self) -> None:
        """Slurm is read anew before each step, so that a person's drain of a moment ago is seen."""
        with self.lock:
            self._rounds_begun += 1
        tried: set[str] = set()
        problem = self._read_roster()
        try:
            while step := self._decide(slurm.read_nodes(), tried):
                tried.add(step.node)
                try:
                    self._carry_out(step)
                except SlurmError as error:  # one node that Slurm refuses must not hold up the others
                    problem = str(error)
        except UserError as error:
            problem = str(error)
        with self.lock:
            problem = " ".join(filter(None, [problem, self.store.problem]))
            if problem and problem != self.problem:
                _log.error(problem)
            self.problem = problem
            self._metrics.write(metrics.of_cluster(self.overview(), time.time()))
            self._rounds_ended += 1
            self.lock.notify_all()

    def record_report(self, report: NodeReport) -> None:
        """With the lock held. Most reports change nothing, and cost Slurm nothing."""
        before = self._outlook(report.node)
        self.state.record_report(report, time.time())
        if self._outlook(report.node) != before:
            self._news.set()

    def record_benchmark(self, bad: Mapping[str, Finding], passed: Iterable[str]) -> None:
        """With the lock held."""
        self.state.record_benchmark(bad, passed, time.time())
        self.save()
        self._news.set()

    def catch_up(self, timeout_s: float) -> bool:
        """With the lock held: wait for a round that begins after this call."""
        wanted = self._rounds_begun + 1
        self._news.set()
        return self.lock.wait_for(lambda: self._rounds_ended >= wanted, timeout_s)

    def overview(self) -> ClusterStatus:
        return overview(self.state, self.nodes, self._sleep, self.problem, time.time())

    def save(self) -> None:
        events = [event for event in self.state.unlogged if event.number > self._journalled]
        self._journalled = self.state.event_count
        self.store.save(self.state)
        for event in events:
            _log.info("%s %s: %s", event.event, event.node or "cluster", event.detail)

    def _read_roster(self) -> str:
        """A damaged list is a problem to tell of, and no reason to stop draining or to forget a node."""
        names, problem = None, ""
        try:
            names = roster.load()
        except UserError as error:
            problem = str(error)
        with self.lock:
            self.state.roster = names
        return problem

    def _outlook(self, name: str) -> object:
        settings, health = self.state.settings, self.state.trusted_health(slurm.Node(name), time.time())
        if not health:
            return None
        faults = {(fault.check, fault.action) for fault in health.faults(settings.soft_repeats)}
        return health.report.status, faults, health.passes >= settings.passes_to_resume

    def _decide(self, nodes: dict[str, slurm.Node], tried: Collection[str]) -> Step | None:
        with self.lock:
            now, self.nodes, self._sleep = time.time(), nodes, read_sleep(nodes.values())
            self.state.observe(nodes, now)
            wanted = plan(self.state, nodes, now)
            self.state.note_waiting(wanted.waiting, nodes, now)
            step = next((step for step in wanted.steps if step.node not in tried), None)
            is_new_reason = step and step.cause and not self.state.record_of(step.node).intent
            if step:
                self.state.intend(step)
            self.save()
            if step and is_new_reason and self.store.problem:
                step = replace(step, reason=with_checksum(step.node, step.reason))
                self.state.intend(step)
                self.save()
            return step

    def _carry_out(self, step: Step) -> None:
        if step.change.drains:
            slurm.drain(step.node, step.reason)
        elif self.nodes[step.node].is_out_of_service:  # a lent node is in service already
            slurm.resume(step.node)
