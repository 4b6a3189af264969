"""The main loop. In each round it reads Slurm's nodes, asks the policy, and changes the nodes that need it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NoReturn

from gpufleet.common.metrics import MetricsFile
from gpufleet.common.service import ProblemLog
from gpufleet.controller import changes, roster
from gpufleet.controller.job_service import JobService
from gpufleet.controller.metrics import metrics_of
from gpufleet.controller.metrics_paths import MetricsPaths
from gpufleet.controller.nodes import attempts, policy
from gpufleet.controller.nodes.observe import observe_cluster
from gpufleet.controller.nodes.reasons import with_checksum
from gpufleet.controller.nodes.records import AuditEvent, Step
from gpufleet.controller.recorder import Recorder
from gpufleet.controller.slurm_exporter import NodeSnapshot
from gpufleet.controller.slurmdbd import SlurmdbdCheck
from gpufleet.controller.status import ClusterStatus, cluster_status
from gpufleet.controller.store import StateStore
from gpufleet.controller.summaries import Summaries
from gpufleet.controller.users_turns import UsersTurns
from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.jobs.progress.board import ProgressBoard
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm import state_save
from gpufleet.slurm.node_log import DrainGuard
from gpufleet.slurm.power_state import PowerState, read_power_states

ROUND_TIMEOUT_S = 15  # how long a request waits for a round; a client waits three times as long

_LONGEST_PAUSE_S = 10  # how late a person's drain or resume, or the end of a retest, is noticed
_SHORTEST_PAUSE_S = 0.2  # protects slurmctld when all nodes report changes at once
_BUSY_PAUSE_S = 1  # while a repair or a new node waits for a change in Slurm
_PAUSE_AFTER_ERROR_S = 2  # Slurm's backup controller may be taking over
_SLOW_READING_S = 5  # during a takeover, scontrol waits half of SlurmctldTimeout and tries again
_PUBLISH_EVERY_S = 5  # during a long round

_log = logging.getLogger(__name__)


class Controller:
    """`lock` guards the attributes. It is never held while Slurm is asked, so reports arrive even if Slurm hangs."""

    def __init__(self, settings: ServiceSettings, store: StateStore) -> None:
        self.store = store
        self.state = store.load(settings, time.time())
        self.jobs, self.slurmdbd = JobService(settings, self.events_since), SlurmdbdCheck()  # they need no `lock`
        self.recorder = Recorder(settings, self.events_since)
        self.summaries = Summaries(settings, self.recorder)
        self.progress, self.users_turns = ProgressBoard(), UsersTurns()  # each has a lock of its own
        self.problem = "Slurm has not answered yet."
        self.repair_problem = ""
        self.power_policy = ""  # what it last did, for `gpufleet status`
        self.standby_warning: Callable[[], str] = str
        self.round_ended_at = self.slurm_read_at = self._published_at = 0.0
        self._on_snapshot: Callable[[NodeSnapshot | None], None] = lambda snapshot: None
        self.lock = threading.Condition()
        self.jobs_need_round = threading.Event()  # a fault or a hang has come or gone
        self.repairs_need_round = threading.Event()
        self._power: dict[str, PowerState] = {}
        self._guard = DrainGuard()
        self._has_lost_touch = True  # Slurm has not answered since this service started, or since a failed round
        self._needs_round = threading.Event()
        self._rounds_begun = self._rounds_ended = 0
        self._events_in_journal = self.state.event_count
        self._problems = ProblemLog("gpufleet-controller has a problem")
        self._metrics = MetricsFile(MetricsPaths.of(settings.metrics_dir).controller)

    def run(self, after_round: Callable[[NodeSnapshot | None], None]) -> NoReturn:
        """`after_round` gets what `run_round` returns, and a long round also calls it in between."""
        self._on_snapshot = after_round
        while True:
            self._needs_round.clear()
            snapshot = self.run_round()
            time.sleep(_SHORTEST_PAUSE_S)
            with self.lock:
                pause_s = _BUSY_PAUSE_S if attempts.awaits_slurm(self.state, time.time()) else _LONGEST_PAUSE_S
            pause_s = pause_s if snapshot else min(pause_s, _PAUSE_AFTER_ERROR_S)
            self._needs_round.wait(min(self.state.settings.interval_s, pause_s))

    def run_round(self) -> NodeSnapshot | None:
        """Returns Slurm's nodes, or None if they could not be read."""
        with self.lock:
            self._rounds_begun += 1
        problem, has_read_slurm = self._read_roster(), False
        try:
            for refusal in self._change_nodes():
                problem = refusal or problem
                if abs(time.time() - self._published_at) > _PUBLISH_EVERY_S:
                    self._publish(problem, has_read_slurm=True)
            has_read_slurm = True
        except UserError as error:
            problem, self._has_lost_touch = str(error), True
        snapshot = self._publish(problem, has_read_slurm)
        with self.lock:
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
        """Nothing of a node without a fault and a record. So the first reports after a start need no round."""
        if name not in self.state.records and not (name in self.state.health and self.state.health[name].failures):
            return None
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

    def _change_nodes(self) -> Iterator[str]:
        """Read, plan, and carry out a batch, until no step is left. It yields Slurm's refusal of each batch.

        Each batch is planned from a new reading, since a person may have drained a node, or left no room for our drain.
        """
        tried: set[str] = set()
        has_just_started = self._has_lost_touch  # this service or slurmctld
        while True:
            size = changes.batch_size(len(tried))
            if size == 2:  # the usual one or two changes do not wait for this
                self._guard.find_log()
            self._guard.begin()
            read_at, nodes = time.time(), slurm.read_nodes()
            may_have_crashed, self._has_lost_touch = self._may_have_crashed(nodes, read_at), False
            with self.lock:
                observe_cluster(self.state, nodes, may_have_crashed, now := time.time())
                self.slurm_read_at, planned = read_at, policy.plan(self.state, now)
                policy.record_waiting(self.state, planned, now)
                if not (steps := [step for step in planned.steps if step.node not in tried][:size]):
                    break
                steps = self._save_intents(steps)
            tried.update(step.node for step in steps)
            refusal = changes.tell_slurm(steps, nodes)
            self._guard.restore_replaced(nodes, {step.node: step.reason for step in steps})
            yield refusal
        if has_just_started:
            self._guard.find_log()

    def _may_have_crashed(self, nodes: Mapping[str, slurm.Node], read_at: float) -> bool:
        """A takeover makes a reading fail or wait, but a quick restart does not. Slurm is asked only if it matters."""
        was_silent = self._has_lost_touch or time.time() - read_at >= _SLOW_READING_S
        with self.lock:
            matters = self.state.shows_undone_change(nodes)
        return matters and (was_silent or state_save.has_started_since(self.slurm_read_at))

    def _save_intents(self, steps: list[Step]) -> list[Step]:
        """If the disk fails, a new reason gets a checksum, by which the drain is known as ours after a reboot."""
        records = self.state.records
        new_reasons = [step for step in steps if step.cause and not records[step.node].intent]
        for step in steps:
            records[step.node].intent = step
        self.save()
        if new_reasons and self.store.problem:
            for step in new_reasons:
                records[step.node].intent = replace(step, reason=with_checksum(step.node, step.reason))
            self.save()
        return [records[step.node].intent or step for step in steps]

    def _publish(self, problem: str, has_read_slurm: bool) -> NodeSnapshot | None:
        """Save the state, write the metrics, and give Slurm's nodes to the other threads."""
        nodes = list(self.state.nodes.values())  # only this thread changes them
        power = read_power_states(nodes) if has_read_slurm else self._power
        with self.lock:
            self.save()
            self._power = power
            self.problem = " ".join(filter(None, [problem, self.store.problem, self.repair_problem]))
            self._problems.report(self.problem)
            status, self._published_at = self.status(), time.time()
        self._metrics.write(metrics_of(status, self._published_at))
        snapshot = NodeSnapshot(nodes, power) if has_read_slurm else None
        if snapshot:
            self.recorder.note_nodes(snapshot, self._published_at)
            self.repairs_need_round.set()
        self._on_snapshot(snapshot)
        return snapshot
