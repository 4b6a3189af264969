"""Carry out one step of each restart in Slurm."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from gpufleet.common.hostlist import expand
from gpufleet.controller.loop import Controller
from gpufleet.controller.restarts import steps
from gpufleet.controller.restarts.policy import run_of
from gpufleet.controller.restarts.queue import Run
from gpufleet.controller.restarts.records import JobRecord, Keeping, NodeFault, Restart
from gpufleet.controller.restarts.steps import Stage
from gpufleet.jobs.earlier_log import keep_earlier_log
from gpufleet.jobs.events import JobEvent
from gpufleet.slurm import nodes as slurm_nodes
from gpufleet.slurm import reachability, requeue, reservations, running_config
from gpufleet.slurm.command import SlurmError

_EXIT_S = 8  # after SIGKILL
_SPARE_MINUTES = 2  # if the service dies, Slurm itself ends the reservation this much later
# With FLEX, the job may use other nodes too, and outlives the reservation. It is not held when that ends.
_FOR_THE_JOB = "IGNORE_JOBS,FLEX,NO_HOLD_JOBS_AFTER"


@dataclass(frozen=True)
class Requeuer:
    """For one round. Only this thread changes the records. Any thread may save them, unless this one has the lock."""

    controller: Controller
    runs: Mapping[int, Run]
    nodes: Mapping[str, slurm_nodes.Node]
    faults: Sequence[NodeFault]
    now: float

    def advance(self, record: JobRecord) -> None:
        run, restart = run_of(record, self.runs), record.restart
        if not restart:
            if run:
                self._tidy_up(record, run)
            return
        if run and not run.is_same_run(record) and not restart.requeued_at:
            with self.controller.lock:
                restart.requeued_at = self.now
                self._tell(JobEvent.REQUEUED, record, restart, restart.why)
        elif run and run.is_same_run(record):
            restart.is_placed = False  # a crash of slurmctld may have undone the requeue
        step = steps.next_step(record, restart, run, self.controller.state.settings, self.now)
        if step.stage in (Stage.OVER, Stage.OUTDATED) or not run:
            self._finish(record, restart, run, step)
            return
        self._keep_nodes(record, restart, run)
        if step.stage is Stage.REQUEUE:
            self._requeue(restart, run)
        elif step.stage is Stage.ENDING:
            self._free_stuck_nodes(restart, run)
        elif step.stage is Stage.PLACE:
            self._place(record, restart, run)
        else:
            self._avoid_bad_nodes(record, run)
            self._keep_place(restart, run)

    def _tidy_up(self, record: JobRecord, run: Run) -> None:
        """Slurm lets these be undone only in some of the job's states, so some wait for its next requeue."""
        _reset_priority(run)
        if any(record.excluded.values()) and run.job.state == "PENDING":
            self._avoid_bad_nodes(record, run)

    def _keep_nodes(self, record: JobRecord, restart: Restart, run: Run) -> None:
        keep_s = self.controller.state.settings.restart_keep_nodes_s
        is_held = run.job.state == "PENDING" and not run.job.priority
        if self.now - restart.at > keep_s or is_held:
            self._give_up_nodes(record, restart, run)
        elif restart.keeping is Keeping.WANTED:
            kept = (name for other in self._others(restart) for name in other.kept_nodes)
            taken = {*kept, *(fault.node for fault in self.faults)}
            restart.kept_nodes = steps.nodes_to_keep(restart, run, self.runs.values(), self.nodes, taken)
            user, flags = (run.job.user, _FOR_THE_JOB) if _may_join(record, run) else ("root", "IGNORE_JOBS,OVERLAP")
            # Slurm refuses if another reservation is about to begin. Then the job has only its priority.
            with suppress(SlurmError):
                if restart.kept_nodes:
                    minutes = keep_s // 60 + _SPARE_MINUTES
                    reservations.create(record.reservation, restart.kept_nodes, user, minutes, flags)
            restart.keeping = Keeping.RESERVED if reservations.exists(record.reservation) else Keeping.OVER

    def _give_up_nodes(self, record: JobRecord, restart: Restart, run: Run | None) -> None:
        for part in run.parts if run else ():
            if part.reservation == record.reservation and part.state in ("PENDING", "CONFIGURING", "RUNNING"):
                requeue.set_reservation(part, "")
        if restart.keeping is not Keeping.OVER:
            with suppress(SlurmError) if self._has_expired(restart) else nullcontext():
                reservations.delete(record.reservation)
            restart.keeping, restart.kept_nodes = Keeping.OVER, []

    def _requeue(self, restart: Restart, run: Run) -> None:
        """A requeued job would wait for a node that is gone. Slurm requeues the job itself when that node is down."""
        if silent := reachability.unreachable(run.hosts) if run.is_running else ():
            self._set_down(silent, is_overdue=False)
        else:
            restart.tries += 1
            requeue.requeue(run.job)

    def _free_stuck_nodes(self, restart: Restart, run: Run) -> None:
        if not run.is_completing or not any(fault.node in run.busy_hosts for fault in self.faults):
            return
        requeued = (other for other in self._others(restart) if other.tries or other.requeued_at)
        is_shared = any(set(other.hosts).intersection(run.busy_hosts) for other in requeued if not other.is_placed)
        if not (restart.requeued_at or is_shared) or requeue.may_set_down_after_requeue():
            killed_at = (restart.requeued_at or run.job.ended_at) + running_config.seconds("KillWait")
            self._set_down(run.busy_hosts, is_overdue=self.now > killed_at + _EXIT_S)

    def _set_down(self, names: Collection[str], is_overdue: bool) -> None:
        state = self.controller.state
        restarting = {record.run.number for record in state.restarts.jobs if record.restart}
        others = [run for number, run in self.runs.items() if number not in restarting]
        faults = [fault for fault in self.faults if fault.node in names and not steps.has_live_job(fault.node, others)]
        with self.controller.lock:
            reasons = steps.nodes_to_set_down(state, faults, is_overdue)
            seen = {name: state.nodes[name].reason for name in reasons}
        fresh = slurm_nodes.read_nodes(*reasons) if reasons else {}  # a person may have drained one a moment ago
        for reason in sorted(set(reasons.values())):
            if down := [name for name in reasons if reasons[name] == reason and fresh[name].reason == seen[name]]:
                requeue.set_nodes_down(down, reason)

    def _place(self, record: JobRecord, restart: Restart, run: Run) -> None:
        """Slurm's own wait keeps the job from starting until the last of these steps."""
        keep_earlier_log(run.job, restart.batch_host)
        self._avoid_bad_nodes(record, run)
        self._keep_place(restart, run)
        has_joined = False
        if restart.keeping is Keeping.RESERVED and _may_join(record, run):
            with suppress(SlurmError):
                requeue.set_reservation(run.job, record.reservation)
                has_joined = True
        for part in run.parts:
            requeue.start_now(part)
        if not has_joined:
            self._give_up_nodes(record, restart, run)
        restart.is_placed = True

    def _avoid_bad_nodes(self, record: JobRecord, run: Run) -> None:
        """A node that is out of service needs no exclusion, which could not be removed once the job runs."""
        bad = steps.nodes_to_avoid(record, self.faults)
        down = {name for name, node in self.nodes.items() if node.is_out_of_service}
        gone = down.intersection([record.restart.node]) if record.restart else set()
        for part in run.parts:
            required = expand(part.required) if part.required else []
            if record.restart and (bad | gone).intersection(required):
                requeue.set_required(part, [name for name in required if name not in bad | gone])
            excluded, ours = set(requeue.read_excluded(part)), record.excluded.get(part.id, [])
            own = excluded.difference(ours)
            added = bad - down - own
            if own | added != excluded:
                self._save_excluded(record, part.id, added.union(ours))
                requeue.set_excluded(part, own | added)
            record.excluded = {**record.excluded, part.id: sorted(added)}

    def _keep_place(self, restart: Restart, run: Run) -> None:
        is_in_time = self.now - restart.at <= self.controller.state.settings.restart_keep_place_s
        for part in run.parts:
            is_in_front = part.priority == requeue.FRONT_PRIORITY
            if is_in_front and not is_in_time:
                requeue.reset_priority(part)
            elif is_in_time and part.priority and not is_in_front and steps.is_behind(run, self.runs.values()):
                requeue.move_to_front(part)

    def _finish(self, record: JobRecord, restart: Restart, run: Run | None, step: steps.Next) -> None:
        if not restart.is_told:
            self._close(record, restart, step)
        if run:
            _reset_priority(run)
        self._give_up_nodes(record, restart, run)
        record.restart = None

    def _close(self, record: JobRecord, restart: Restart, step: steps.Next) -> None:
        with self.controller.lock:
            if not restart.requeued_at:  # so it does not count against the caps
                for times in (record.restarted_at, self.controller.state.restarts.restarted_at):
                    with suppress(ValueError):
                        times.remove(restart.at)
            restart.is_told = True
            if step.stage is Stage.OUTDATED:
                record.decided_for = []
            else:
                self._tell(step.event, record, restart, step.detail)

    def _has_expired(self, restart: Restart) -> bool:
        """Slurm refuses to delete a reservation that another job of the owner has joined."""
        return self.now - restart.at > self.controller.state.settings.restart_keep_nodes_s + 60 * _SPARE_MINUTES

    def _others(self, restart: Restart) -> list[Restart]:
        return [other for other in self.controller.state.restarts.in_progress if other is not restart]

    def _tell(self, event: JobEvent, record: JobRecord, restart: Restart, detail: str) -> None:
        """Call it with the lock held, so that the event is saved together with the change that it tells of."""
        self.controller.state.log_job(event, record.run, restart.node, detail, self.now)
        self.controller.save()

    def _save_excluded(self, record: JobRecord, part: str, nodes: set[str]) -> None:
        with self.controller.lock:
            record.excluded = {**record.excluded, part: sorted(nodes)}
            self.controller.save()


def _reset_priority(run: Run) -> None:
    for part in run.parts:
        if part.priority == requeue.FRONT_PRIORITY and not part.ended_at:
            requeue.reset_priority(part)


def _may_join(record: JobRecord, run: Run) -> bool:
    """For any other job, the reservation only keeps the nodes empty until the job is first in the queue."""
    return len(run.parts) == 1 and run.job.reservation in ("", record.reservation)
