"""All that the controller knows, and how news changes it. No clock, file or command is touched here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gpufleet.common.hostlist import fold
from gpufleet.controller.nodes.reasons import unsaved_drain
from gpufleet.controller.nodes.records import AuditEvent, Change, Drain, NodeRecord, SleepingDrain, Step, Waiting
from gpufleet.findings import Action, Finding, worst_first
from gpufleet.protocol.reports import Clearance, NodeHealth, NodeReport
from gpufleet.protocol.settings import Settings
from gpufleet.slurm.nodes import Node

REPAIR_HOLD = "the fault needs a repair"
_UNSAVED_HOLD = "it was held while the state could not be saved"

# A slurmctld that hung may still carry out a request that timed out, until its munge credential expires (300 s).
INTENT_LIFE_S = 360
_OVERTAKING_S = 5


@dataclass
class ControllerState:
    settings: Settings
    started_at: float
    records: defaultdict[str, NodeRecord] = field(default_factory=lambda: defaultdict(NodeRecord))
    health: dict[str, NodeHealth] = field(default_factory=dict)  # not saved: after a restart, a node proves itself anew
    unlogged: list[AuditEvent] = field(default_factory=list)
    event_count: int = 0
    roster: frozenset[str] | None = None  # the inventory's compute nodes, if a playbook has listed them
    _members: set[str] = field(default_factory=set)
    _out_by_others: set[str] = field(default_factory=set)

    @property
    def capped(self) -> list[str]:
        return [name for name, record in self.records.items() if record.waiting is Waiting.CAP]

    def record_of(self, name: str) -> NodeRecord:
        """For reading: it adds no record."""
        return self.records.get(name) or NodeRecord()

    def is_stale(self, health: NodeHealth, now: float) -> bool:
        return abs(now - health.received_at) > self.settings.stale_after_s

    def trusted_health(self, node: Node, now: float) -> NodeHealth | None:
        """Nothing is done on a report that is old, or from before a reboot or a release."""
        health = self.health.get(node.name)
        if not health or self.is_stale(health, now) or self.record_of(node.name).clearance:
            return None
        return health if health.received_at >= node.booted_at else None

    def health_faults(self, node: Node, now: float) -> list[Finding]:
        health = self.trusted_health(node, now)
        return health.faults(self.settings.soft_repeats) if health else []

    def faults(self, node: Node, now: float) -> list[Finding]:
        benchmark = self.record_of(node.name).benchmark
        return worst_first([*self.health_faults(node, now), *([benchmark] if benchmark else [])])

    def recent_drains(self, name: str, now: float) -> list[float]:
        return [at for at in self.record_of(name).drained_at if now - at < self.settings.hold_window_days * 86400]

    def log(self, event: str, node: str, detail: str, now: float) -> None:
        self.event_count += 1
        self.unlogged.append(AuditEvent(self.event_count, now, event, node, detail))

    def record_report(self, report: NodeReport, now: float) -> None:
        record, earlier = self.record_of(report.node), self.health.get(report.node)
        if earlier and report.sent_at < earlier.report.sent_at and 0 <= now - earlier.received_at < _OVERTAKING_S:
            return  # reports that queued while the controller hung arrive in any order
        if record.clearance and report.cleared_at == record.clearance.at:
            record.clearance = earlier = None
        if earlier and self.is_stale(earlier, now):
            earlier = None
        self.health[report.node] = NodeHealth.following(earlier, report, now)
        self._hold_for_repair(Node(report.node), now)

    def record_benchmark(self, bad: Mapping[str, Finding], passed: Iterable[str], now: float) -> None:
        for name in passed:
            if self.record_of(name).benchmark and name not in bad:
                self.records[name].benchmark = None
                self.log("benchmark-passed", name, "the earlier verdict no longer counts", now)
        for name, finding in bad.items():
            self.records[name].benchmark = finding
            self.log("benchmark-failed", name, finding.summary, now)

    def release(self, name: str, by: str, skip_benchmark: bool, now: float) -> None:
        """It covers what the node has reported, and no fault that the admin cannot have seen."""
        record, health = self.records[name], self.health.get(name)
        record.hold = ""
        if skip_benchmark:
            record.benchmark, record.benchmark_skipped_at = None, now
        position = health.report.log_position if health else record.drain and record.drain.log_position
        if position and not (health and health.report.is_pass):
            record.clearance = Clearance(now, position)
        self.log("release", name, f"by {by}" + (", without a benchmark" if skip_benchmark else ""), now)

    def replace_hardware(self, name: str, by: str, now: float) -> None:
        """New hardware owes nothing for the old. A drain of ours stays ours, and ends when the node passes."""
        record = self.record_of(name)
        self.records[name] = NodeRecord(record.drain, record.intent, lease=record.lease, benchmark_skipped_at=now)
        if name in self.health and not self.health[name].report.is_pass:
            del self.health[name]  # it may be the old hardware's last report
        self.log("new-hardware", name, f"by {by}; earlier faults, drains and verdicts no longer count", now)

    def may_be_member(self, name: str) -> bool:
        return self.roster is None or name in self.roster

    def intend(self, step: Step) -> None:
        self.records[step.node].intent = step

    def observe(self, nodes: Mapping[str, Node], now: float) -> None:
        """Slurm is the truth: our steps count once it shows them, and so does whatever a person did."""
        self._forget_departed(nodes, now)
        for name, node in nodes.items():
            if not (name in self.records or node.is_out_of_service):
                continue
            record = self.records[name]
            self._recover_unsaved_drain(node, record, now)
            self._settle(node, record, now)
            if not self.lost_reason(node):
                record.sleeping_drain = SleepingDrain.of(node)
                self._follow_drain(node, record, now)
            self._follow_others(node, record)

    def lost_reason(self, node: Node) -> str:
        """The reason of a drain that Slurm has dropped, whosever it was."""
        drain = self.record_of(node.name).sleeping_drain
        return drain.reason if drain and drain.is_lost_on(node) else ""

    def note_waiting(self, waiting: Mapping[str, Waiting], nodes: Mapping[str, Node], now: float) -> None:
        """The cap is logged once for the cluster, however many nodes it holds back."""
        was_capped = bool(self.capped)
        for name in {*self.records, *waiting}:
            record, why = self.records[name], waiting.get(name)
            if why is Waiting.OBSERVE_ONLY and record.waiting is not why:
                self.log("would-drain", name, self.faults(nodes[name], now)[0].summary, now)
            if why or not (name in nodes and self._yet_to_report(nodes[name], now)):
                record.waiting = why
        if self.capped and not was_capped:
            self.log("cap-reached", "", f"left in service although faulty: {fold(self.capped)}", now)
        elif was_capped and not self.capped:
            self.log("cap-cleared", "", "no faulty node waits for a drain", now)

    def _forget_departed(self, nodes: Mapping[str, Node], now: float) -> None:
        """It takes both the inventory and Slurm to say that a node has left. Its agent may well go on reporting."""
        if self.roster is None:
            return
        members = {*nodes, *self.roster}
        for name in sorted({*self._members, *self.records, *self.health} - members):
            record = self.records.pop(name, NodeRecord())
            self.health.pop(name, None)
            self._out_by_others.discard(name)
            if name in self._members or record != NodeRecord():
                self.log("left", name, "it is neither in the inventory nor in Slurm", now)
        self._members = members

    def _yet_to_report(self, node: Node, now: float) -> bool:
        """A restart must not end an alert only to raise it again."""
        health = self.health.get(node.name)
        just_started = now - self.started_at < self.settings.stale_after_s
        is_settled = node.is_out_of_service or self.faults(node, now) or (health and not health.failures)
        return just_started and not is_settled

    def _recover_unsaved_drain(self, node: Node, record: NodeRecord, now: float) -> None:
        """The disk failed, and a reboot then took the copy in memory. The reason in Slurm is what is left."""
        found = unsaved_drain(node)
        if found and found.reason not in (known.reason for known in (record.drain, record.intent) if known):
            hold = _UNSAVED_HOLD if found.is_held else ""
            record.intent = Step(Change.DRAIN, node.name, now, found.cause, found.reason, hold)
            if found.needs_benchmark and not record.benchmark:
                record.benchmark = replace(found.cause, check="benchmark")

    def _follow_others(self, node: Node, record: NodeRecord) -> None:
        """Work on a node stops services and mounts. So once it is resumed, a soft fault must be found again."""
        if node.is_out_of_service and not record.drain:
            self._out_by_others.add(node.name)
        elif node.name in self._out_by_others:
            self._out_by_others.remove(node.name)
            if health := self.health.get(node.name):
                most = self.settings.soft_repeats - 1
                failures = {check: min(count, most) for check, count in health.failures.items()}
                self.health[node.name] = replace(health, failures=failures)

    def _settle(self, node: Node, record: NodeRecord, now: float) -> None:
        step = record.intent
        if not step:
            return
        if step.cause and node.is_out_for(step.reason):
            self._drained(step, step.cause, record, now)
        elif step.change is Change.RESTORE and node.is_drained and node.is_out_for(step.reason):
            self.log(step.change.value, step.node, step.reason, now)
        elif not step.change.drains and not node.is_out_of_service:
            self._resumed(step, record, now)
        elif abs(now - step.at) < INTENT_LIFE_S:
            return
        record.intent = None
        self._hold_for_repair(node, now)

    def _drained(self, step: Step, cause: Finding, record: NodeRecord, now: float) -> None:
        record.drain = Drain(cause, step.reason)
        self.log(step.change.value, step.node, step.reason, now)
        if step.change is Change.DRAIN:
            record.drained_at = [*self.recent_drains(step.node, now), now]
            record.hold = step.hold
            if step.hold:
                self.log("hold", step.node, step.hold, now)

    def _resumed(self, step: Step, record: NodeRecord, now: float) -> None:
        if step.change is Change.LEND and record.lease:
            self.log("lend", step.node, f"to {record.lease.borrower}, for a retest", now)
        else:
            self.log("resume", step.node, f"passed {self.settings.passes_to_resume} checks in a row", now)
            record.drain, record.lease, record.hold = None, None, ""

    def _follow_drain(self, node: Node, record: NodeRecord, now: float) -> None:
        if not record.drain:
            return
        if node.is_out_for(record.drain.reason):
            if health := self.health.get(node.name):
                record.drain = replace(record.drain, log_position=health.report.log_position)
            if record.lease and not record.intent and not self.lease_holds(node, now):
                record.lease = None
        elif record.lease and (not node.is_out_of_service or _fell_silent(node)):
            return
        elif node.is_out_of_service:
            self.log("taken-over", node.name, f"the reason is now: {node.reason}", now)
            record.drain, record.lease, record.hold = None, None, ""
            if record.intent and not record.intent.change.drains:
                record.intent = None  # or their resume would be logged as ours
        else:
            self._resumed_by_other(node, record, record.drain, now)

    def _resumed_by_other(self, node: Node, record: NodeRecord, drain: Drain, now: float) -> None:
        """That is a release. But a reboot with nextstate=RESUME vouches for nothing that was logged after it."""
        self.log("resumed-by-other", node.name, "taken as a release", now)
        if drain.log_position and node.booted_at < max(record.drained_at, default=now):
            record.clearance = Clearance(now, drain.log_position)
        if record.benchmark:
            record.benchmark_skipped_at = now
        record.drain, record.benchmark, record.hold = None, None, ""

    def lease_holds(self, node: Node, now: float) -> bool:
        """Without its reservation, a lent node would get users' jobs."""
        lease = self.record_of(node.name).lease
        return bool(lease and now < lease.until and node.is_reserved and not self.health_faults(node, now))

    def needs_repair(self, node: Node, now: float) -> bool:
        return any(fault.action is Action.REPAIR for fault in self.health_faults(node, now))

    def _hold_for_repair(self, node: Node, now: float) -> None:
        record = self.record_of(node.name)
        if record.drain and not record.hold and self.needs_repair(node, now):
            record.hold = REPAIR_HOLD
            self.log("hold", node.name, record.hold, now)


def _fell_silent(node: Node) -> bool:
    """Slurm would put such a node back into service by itself."""
    return not node.is_drained and node.reason == "Not responding"
