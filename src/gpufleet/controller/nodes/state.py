"""Everything that gpufleet-controller knows, and how reports and requests change it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gpufleet.controller.nodes.phases import NodePhase, transitions_between
from gpufleet.controller.nodes.records import (
    FAULT_EVENTS,
    AuditEvent,
    FaultOrigin,
    NodeRecord,
    is_resumed,
    phase_of,
)
from gpufleet.controller.nodes.repair_records import Repair, boot_id_in
from gpufleet.controller.restarts.records import RestartState
from gpufleet.findings import Action, Finding, Status, worst_first
from gpufleet.jobs.events import Hang, JobEvent, RunKey
from gpufleet.protocol.reports import Clearance, NodeHealth, NodeReport
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm.nodes import Node

REPAIR_HOLD = "the fault needs a repair"

_TIME_TO_RENEW_S = 30  # a load test cannot renew its loan while the service is stopped
_REORDERING_S = 5  # reports that queued while the service hung arrive within this time, in any order


@dataclass
class ControllerState:
    settings: ServiceSettings
    started_at: float
    # Saved in state.json:
    records: defaultdict[str, NodeRecord] = field(default_factory=lambda: defaultdict(NodeRecord))
    unlogged: list[AuditEvent] = field(default_factory=list)  # not yet in the audit log
    cap_reached: bool = False
    knows_phases: bool = True  # false after an upgrade from a state without phases, until Slurm has been read
    restarts: RestartState = field(default_factory=RestartState)
    # Not saved:
    event_count: int = 0
    health: dict[str, NodeHealth] = field(default_factory=dict)  # so after a restart, a node must pass again
    nodes: dict[str, Node] = field(default_factory=dict)  # as Slurm last showed them
    roster: frozenset[str] | None = None  # the inventory's compute nodes, if a playbook has listed them
    members: set[str] = field(default_factory=set)  # in Slurm or in the roster, in the last round
    hangs: dict[RunKey, Hang] = field(default_factory=dict)  # the running jobs that hang now

    def record_of(self, name: str) -> NodeRecord:
        """For reading: it adds no record."""
        return self.records.get(name) or NodeRecord()

    def phase(self, name: str) -> NodePhase:
        return phase_of(self.record_of(name), self.nodes.get(name))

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
        return worst_first([*self.health_faults(node, now), *self.record_of(node.name).saved_faults])

    def is_new(self, name: str) -> bool:
        return self.settings.accept_new_nodes and bool(self.record_of(name).new_since)

    def is_rebooting(self, node: Node) -> bool:
        """Our own reboot ends with the agent's first report or with its deadline, whatever Slurm still shows."""
        record = self.record_of(node.name)
        return node.is_rebooting and not (record.owns_reboot and "REBOOT_ISSUED" in node.flags)

    def is_reachable(self, node: Node) -> bool:
        """Slurm does not ping a node while it waits for its reboot."""
        return not self.is_rebooting(node) and (node.has_registered or node.is_rebooting)

    def has_overwritten_reason(self, node: Node) -> bool:
        """Slurm has replaced the reason of a drain. Newer releases do so if a node registers with too few GPUs."""
        is_invalid = "INVALID_REG" in node.flags and node.is_drained and node.is_taken_out_by_slurm
        return node.has_unkillable_task or (self.settings.repair and is_invalid)

    def is_lost(self, node: Node, now: float) -> bool:
        """Slurm has set it down, and its agent has stopped too. Slurm would give it jobs as soon as it answers."""
        health, is_down = self.health.get(node.name), node.is_out_of_service and is_resumed(node)
        is_expected = node.is_rebooting or node.is_powered_down or node.is_waking or "MAINTENANCE" in node.flags
        return bool(is_down and not is_expected and health and self.is_stale(health, now))

    def needs_repair(self, node: Node, now: float) -> bool:
        return any(fault.action is Action.REPAIR for fault in self.health_faults(node, now))

    def recent_drains(self, name: str, now: float) -> list[float]:
        return [at for at in self.record_of(name).drained_at if now - at < self.settings.hold_window_days * 86400]

    def retest_may_run(self, node: Node, now: float) -> bool:
        """Without its reservation, the node would get users' jobs."""
        retest = self.record_of(node.name).retest
        if not retest or not retest.until or not node.is_reserved or self.health_faults(node, now):
            return False
        return now < retest.until or (retest.is_load_test and now - self.started_at < _TIME_TO_RENEW_S)

    def lost_reason(self, node: Node) -> str:
        """The reason of anybody's drain that Slurm has dropped."""
        record = self.record_of(node.name)
        if record.sleeping_drain and record.sleeping_drain.is_lost_on(node):
            return record.sleeping_drain.reason
        if record.recent_change and record.recent_change.is_lost:
            return record.recent_change.reason
        if not record.drain or record.retest or node.is_drained:
            return ""
        # Older releases of Slurm drop a drain when a reboot times out, and after `scontrol reboot ASAP`.
        is_only_down = node.state == "DOWN" and node.is_out_for(record.drain.reason) and not node.was_left_down
        is_back_untested = not node.is_out_of_service and 0 < record.repair.others_reboot_at <= node.booted_at
        return record.drain.reason if self.settings.repair and (is_only_down or is_back_untested) else ""

    def shows_undone_change(self, nodes: Mapping[str, Node]) -> bool:
        recent = ((record.recent_change, nodes.get(name)) for name, record in self.records.items())
        return any(change.is_undone_on(node) for change, node in recent if change and node)

    def record_report(self, report: NodeReport, now: float) -> None:
        record, earlier = self.record_of(report.node), self.health.get(report.node)
        if earlier and report.sent_at < earlier.report.sent_at and 0 <= now - earlier.received_at < _REORDERING_S:
            return
        if record.clearance and report.cleared_at == record.clearance.at:
            record.clearance = earlier = None
        if earlier and self.is_stale(earlier, now):
            earlier = None
        last_position = earlier.report.log_position if earlier else record.drain and record.drain.log_position
        if last_position and boot_id_in(last_position) != boot_id_in(report.log_position):
            earlier = None  # links are briefly down after a boot, which must not add to the failures before it
            record.repair = replace(record.repair, unkillable=None, has_passed=False)
        self.health[report.node] = NodeHealth.following(earlier, report, now)
        if self.health_faults(Node(report.node), now):
            record.repair = replace(record.repair, has_passed=False)
        self.hold_if_repair_needed(Node(report.node), now)

    def hold_if_repair_needed(self, node: Node, now: float) -> None:
        """For a node that is drained already. `policy` decides whether a new drain comes with a hold."""
        record = self.record_of(node.name)
        if record.drain and not record.hold and self.needs_repair(node, now):
            record.hold = REPAIR_HOLD
            self.log("hold", node.name, record.hold, now)

    def record_benchmark(self, bad: Mapping[str, Finding], passed: Iterable[str], now: float) -> None:
        for name in passed:
            if self.record_of(name).benchmark and name not in bad:
                self.records[name].benchmark = None
                self.log("benchmark-passed", name, "the earlier verdict no longer counts", now)
        for name, finding in bad.items():
            self.records[name].benchmark = finding
            self.log("benchmark-failed", name, finding.summary, now)

    def release(self, name: str, by: str, skip_benchmark: bool, now: float) -> None:
        """It clears only the faults that the node has reported, since the admin cannot have seen later ones."""
        record, health = self.records[name], self.health.get(name)
        record.hold, record.failed_test = "", None
        running = record.repair.running
        record.repair = Repair((running,) if running else (), record.repair.archives)
        if skip_benchmark or not record.benchmark:  # a `suspect` verdict and a slow link have alerts too
            record.benchmark, record.benchmark_skipped_at = None, now
        position = health.report.log_position if health else record.drain and record.drain.log_position
        if position and not (health and health.report.status is Status.OK):
            record.clearance = Clearance(now, position)
        self.log("release", name, f"by {by}" + (", without a benchmark" if skip_benchmark else ""), now)

    def replace_hardware(self, name: str, by: str, now: float) -> None:
        """The old hardware's faults are forgotten. Our drain stays ours, and ends when the node passes."""
        old = self.record_of(name)
        self.records[name] = NodeRecord(
            old.handling,
            logged_phase=old.logged_phase,
            intent=old.intent,
            recent_change=old.recent_change,
            benchmark_skipped_at=now,
            new_since=now if self.settings.accept_new_nodes else 0,
            owns_reboot=old.owns_reboot,
            owns_test=old.owns_test,
        )
        if name in self.health and not self.health[name].report.is_pass:
            del self.health[name]  # it may be the old hardware's last report
        self.log("new-hardware", name, f"by {by}; earlier faults, drains and verdicts no longer count", now)

    def log(self, event: str, name: str, detail: str, now: float) -> None:
        """Call it after changing the record. A change of phase that this event cannot cause is logged first."""
        record, phase = self.records[name], self.phase(name)
        if event not in (row.event for row in transitions_between(record.logged_phase, phase)):
            self.log_phase_change(name, now)
        record.logged_phase = phase
        self.add_event(event, name, detail, phase, now)

    def log_phase_change(self, name: str, now: float) -> None:
        """If the phase has changed, log the first transition that fits."""
        before, after = self.record_of(name).logged_phase, self.phase(name)
        if before is after:
            return
        self.records[name].logged_phase = after
        if self.knows_phases:
            rows = transitions_between(before, after)
            event, detail = (rows[0].event, rows[0].when) if rows else (after.value, f"It was {before.value}")
            if after is NodePhase.EXTERNAL:
                detail = self.nodes[name].reason or f"State={self.nodes[name].full_state}"
            self.add_event(event, name, detail, after, now)

    def log_job(self, event: JobEvent, job: RunKey, node: str, detail: str, now: float) -> None:
        """`node` is the one to blame, or empty. The job's owner reads `detail`, so it has no evidence."""
        self.event_count += 1
        self.unlogged.append(AuditEvent(self.event_count, now, event.value, node, detail, None, job))

    def add_event(self, event: str, name: str, detail: str, phase: NodePhase | None, now: float) -> None:
        self.event_count += 1
        origin = self._origin_of_faults(name, now) if event in FAULT_EVENTS else None
        self.unlogged.append(AuditEvent(self.event_count, now, event, name, detail, phase, origin=origin))

    def _origin_of_faults(self, name: str, now: float) -> FaultOrigin:
        faults = self.faults(self.nodes.get(name) or Node(name), now)
        serials = self.health[name].report.gpu_serials if name in self.health else {}
        named = {serials[address] for address in serials if any(address in each.summary.lower() for each in faults)}
        logged_at = min((min(each.logged_at, now) for each in faults if each.logged_at), default=0)
        return FaultOrigin(logged_at, named.pop() if len(named) == 1 else "")
