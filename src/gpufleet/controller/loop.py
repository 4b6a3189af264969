"""The main loop. In each round it reads Slurm's nodes, asks the policy, and changes the nodes that need it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from gpufleet.common.metrics import MetricsFile
from gpufleet.common.service import ProblemLog
from gpufleet.controller import roster
from gpufleet.controller.job_service import JobService
from gpufleet.controller.metrics import metrics_of
from gpufleet.controller.nodes import attempts, policy
from gpufleet.controller.nodes.observe import observe_cluster, observe_node
from gpufleet.controller.nodes.reasons import with_checksum
from gpufleet.controller.nodes.records import AuditEvent, Step
from gpufleet.controller.recorder import Recorder
from gpufleet.controller.slurm_exporter import NodeSnapshot
from gpufleet.controller.slurmdbd import SlurmdbdCheck
from gpufleet.controller.status import ClusterStatus, cluster_status
from gpufleet.controller.store import StateStore
from gpufleet.controller.summaries import Summaries
from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.jobs.progress.board import ProgressBoard
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.power_state import PowerState, read_power_states

ROUND_TIMEOUT_S = 15  # how long a request waits for a round; a client waits three times as long

_LONGEST_PAUSE_S = 10  # how late a person's drain or resume, or the end of a retest, is noticed
_SHORTEST_PAUSE_S = 0.2  # protects slurmctld when all nodes report changes at once
_BUSY_PAUSE_S = 1  # while a repair or a new node waits for a change in Slurm
_PLAN_LIFE_S = 1  # then all nodes are read again, because a person's drain may leave no room for ours

_log = logging.getLogger(__name__)


class Controller:
    """`lock` guards the attributes. It is never held while Slurm is asked, so reports arrive even if Slurm hangs."""

    def __init__(self, settings: ServiceSettings, store: StateStore) -> None:
        self.store = store
        self.state = store.load(settings, time.time())
        self.jobs, self.slurmdbd = JobService(settings, self.events_since), SlurmdbdCheck()  # they need no `lock`
        self.recorder = Recorder(settings, self.events_since)
        self.summaries = Summaries(settings, self.recorder)
        self.progress = ProgressBoard()  # has a lock of its own
        self.problem = "Slurm has not answered yet."
        self.repair_problem = ""
        self.power_policy = ""  # what it last did, for `gpufleet status`
        self.standby_warning: Callable[[], str] = str
        self.round_ended_at = 0.0
        self.lock = threading.Condition()
        self.jobs_need_round = threading.Event()  # a fault or a hang has come or gone
        self.repairs_need_round = threading.Event()
        self._power: dict[str, PowerState] = {}
        self._needs_round = threading.Event()
        self._rounds_begun = self._rounds_ended = 0
        self._events_in_journal = self.state.event_count
        self._problems = ProblemLog("gpufleet-controller has a problem")
        self._metrics = MetricsFile(Path(settings.metrics_dir, "controller.prom"))

    def run(self, after_round: Callable[[NodeSnapshot | None], None]) -> NoReturn:
        while True:
            self._needs_round.clear()
            after_round(self.run_round())
            time.sleep(_SHORTEST_PAUSE_S)
            with self.lock:
                pause_s = _BUSY_PAUSE_S if attempts.awaits_slurm(self.state, time.time()) else _LONGEST_PAUSE_S
            self._needs_round.wait(min(self.state.settings.interval_s, pause_s))

    def run_round(self) -> NodeSnapshot | None:
        """Returns Slurm's nodes for the other parts of the service, or None if they could not be read."""
        with self.lock:
            self._rounds_begun += 1
        problem, snapshot = self._read_roster(), None
        try:
            read_at = self._read_cluster()
            tried: set[str] = set()
            while steps := [step for step in self._plan() if step.node not in tried]:
                for step in steps:
                    tried.add(step.node)
                    problem = self._carry_out(step) or problem
                    if abs(time.time() - read_at) > _PLAN_LIFE_S:
                        read_at = self._read_cluster()
                        break
            snapshot = NodeSnapshot(list(self.state.nodes.values()), dict(self._power))
            self.recorder.note_nodes(snapshot, time.time())
            self.repairs_need_round.set()
        except UserError as error:
            problem = str(error)
        with self.lock:
            self.save()
            self.problem = " ".join(filter(None, [problem, self.store.problem, self.repair_problem]))
            self._problems.report(self.problem)
            self._metrics.write(metrics_of(self.status(), time.time()))
            self._rounds_ended, self.round_ended_at = self._rounds_ended + 1, time.time()
            self.lock.notify_all()
        return snapshot

    def events_since(self, since: float, job_number: int = 0) -> list[AuditEvent]:
        with self.lock:
            unlogged = list(self.state.unlogged)
        return self.store.events_since(since, job_number, unlogged)

    def note_power_policy(self, summary: str) -> None:
        self.power_policy = summary

    # Call the next six methods with the lock held.

    def record_report(self, report: NodeReport) -> None:
        """Most reports change nothing, and start no round."""
        before = self._what_policy_sees(report.node)
        self.state.record_report(report, time.time())
        attempts.observe_report(self.state, report.node, time.time())
        if self._what_policy_sees(report.node) != before:
            self._needs_round.set()
            self.jobs_need_round.set()

    def record_benchmark(self, bad: Mapping[str, Finding], passed: Iterable[str]) -> None:
        self.state.record_benchmark(bad, passed, time.time())
        self.save_and_ask_for_round()

    def save_and_ask_for_round(self) -> None:
        self.save()
        self._needs_round.set()

    def wait_for_round(self, timeout_s: float) -> bool:
        """Wait for the end of a round that begins after this call. The lock is free meanwhile."""
        wanted = self._rounds_begun + 1
        self._needs_round.set()
        return self.lock.wait_for(lambda: self._rounds_ended >= wanted, timeout_s)

    def status(self, names: Collection[str] | None = None) -> ClusterStatus:
        return cluster_status(self.state, self._power, self.problem, time.time(), names)

    def save(self) -> None:
        events = [event for event in self.state.unlogged if event.number > self._events_in_journal]
        self._events_in_journal = self.state.event_count
        self.store.save(self.state)
        for event in events:
            job = f" (job {event.job.id})" if event.job else ""  # only admins can read the journal
            _log.info("%s %s%s: %s", event.event, event.node or "cluster", job, event.detail)

    def _what_policy_sees(self, name: str) -> object:
        settings, health = self.state.settings, self.state.trusted_health(slurm.Node(name), time.time())
        step = self.state.record_of(name).repair.step
        if not health:
            return step
        faults = {(fault.check, fault.action) for fault in health.faults(settings.soft_repeats)}
        return health.report.status, faults, health.passes >= settings.passes_to_resume, step

    def _read_roster(self) -> str:
        """A damaged list is returned as a problem. It stops no drain, and no node is forgotten."""
        names, problem = None, ""
        try:
            names = roster.load()
        except UserError as error:
            problem = str(error)
        with self.lock:
            self.state.roster = names
        return problem

    def _read_cluster(self) -> float:
        """Returns the time at which it was done."""
        nodes = slurm.read_nodes()
        power = read_power_states(nodes.values())
        with self.lock:
            self._power = power
            observe_cluster(self.state, nodes, time.time())
        return time.time()

    def _read_node(self, name: str) -> slurm.Node:
        node = slurm.read_nodes(name).get(name)
        if not node:
            raise SlurmError(f"Slurm no longer lists {name}. See: scontrol show node {name}")
        with self.lock:
            observe_node(self.state, node, time.time())
        return node

    def _plan(self) -> list[Step]:
        with self.lock:
            now = time.time()
            planned = policy.plan(self.state, now)
            policy.record_waiting(self.state, planned, now)
            return planned.steps

    def _carry_out(self, planned: Step) -> str:
        """Only this method drains and resumes. It returns Slurm's refusal, which must not delay the other nodes."""
        node = self._read_node(planned.node)  # a person may have drained it a moment ago
        with self.lock:
            step = policy.next_step(self.state, node, time.time())
            if not step or step.change is not planned.change:
                self._needs_round.set()
                return ""
            step = self._save_intent(step)
        refusal = ""
        try:
            if step.cause:
                slurm.drain(node.name, step.reason)
            elif step.change.drains:
                slurm.restore_drain(node.name, step.reason)
            elif node.is_out_of_service:  # after a retest, the node is in service already
                slurm.resume(node.name)
        except SlurmError as error:
            refusal = str(error)
        self._read_node(node.name)
        return refusal

    def _save_intent(self, step: Step) -> Step:
        """If the disk fails, a new reason gets a checksum, by which the drain is known as ours after a reboot."""
        record = self.state.records[step.node]
        is_new_reason = step.cause and not record.intent
        record.intent = step
        self.save()
        if is_new_reason and self.store.problem:
            record.intent = step = replace(step, reason=with_checksum(step.node, step.reason))
            self.save()
        return step
