"""Decide the next step of a restart, and its nodes. It follows from what Slurm shows, so any step can be repeated."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.common.units import duration
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.controller.restarts.lost_nodes import LOST
from gpufleet.controller.restarts.policy import refusal
from gpufleet.controller.restarts.queue import Run
from gpufleet.controller.restarts.records import JobRecord, NodeFault, Restart
from gpufleet.jobs.events import JobEvent
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm.nodes import Node

_REQUEUE_TRIES = 10
_DECISION_LASTS_S = 120
_RELAUNCH_S = 2  # slurmd refuses a job in the second in which it has killed it
_SLURMS_REASON = "Not responding"  # with this reason, ReturnToService applies as if Slurm had set the node down


class Stage(Enum):
    REQUEUE = auto()
    ENDING = auto()  # the run's processes are being stopped
    PLACE = auto()  # it is pending, and still has Slurm's wait
    QUEUED = auto()
    OVER = auto()
    OUTDATED = auto()  # it was not requeued, and is judged again


class Next(NamedTuple):
    stage: Stage
    event: JobEvent = JobEvent.NOT_RESTARTED  # this and the detail are for OVER
    detail: str = ""


def next_step(record: JobRecord, restart: Restart, run: Run | None, settings: ServiceSettings, now: float) -> Next:
    if not run:
        return Next(Stage.OVER, detail="Slurm no longer knows the job")
    if restart.is_told:
        return Next(Stage.OVER)
    if run.is_same_run(record):
        return _before_requeue(restart, run, settings, now)
    job = run.job
    if job.state == "CANCELLED":
        return Next(Stage.OVER, detail="it was cancelled")
    has_started = job.state not in ("PENDING", "COMPLETING") and job.started_at >= restart.at
    if has_started or job.restarts > record.requeues + 1:
        where = f"on {fold(run.hosts)}, " if run.hosts else ""
        after = duration((job.started_at or now) - restart.at)
        return Next(Stage.OVER, JobEvent.RESTARTED, f"{where}{after} after the trouble was found")
    if run.is_completing or now < job.submitted_at + _RELAUNCH_S:
        return Next(Stage.ENDING)
    if job.state != "PENDING":
        return Next(Stage.OVER, detail=f"it ended as {job.state}")
    if not restart.is_placed:
        return Next(Stage.PLACE)
    return Next(Stage.QUEUED)


def _before_requeue(restart: Restart, run: Run, settings: ServiceSettings, now: float) -> Next:
    # After a long stop of the service or of Slurm, a hang may be over. But a requeue that Slurm has lost has killed it.
    may_have_recovered = run.is_running and not restart.requeued_at and now - restart.at > _DECISION_LASTS_S
    if run.is_paused or may_have_recovered:
        return Next(Stage.OUTDATED)
    if refused := refusal(run):
        return Next(Stage.OVER, detail=refused)
    if not settings.restart_jobs:
        return Next(Stage.OVER, detail="health_service_restart_jobs was turned off")
    if run.is_completing:  # only then does Slurm show whether it has failed or was cancelled
        return Next(Stage.ENDING)
    if restart.tries >= _REQUEUE_TRIES:
        return Next(Stage.OVER, detail="Slurm refuses to requeue it")
    return Next(Stage.REQUEUE)


def nodes_to_keep(
    restart: Restart, run: Run, runs: Iterable[Run], nodes: Mapping[str, Node], taken: Collection[str]
) -> list[str]:
    """The job's good nodes, and a spare for each of the others. `taken` are faulty, or kept for another job."""
    job = run.job
    free = [node for node in nodes.values() if node.is_usable and node.name not in taken]
    good = [node.name for node in free if node.name in restart.hosts and (job.reservation or not node.is_reserved)]
    if job.reservation:
        return good
    kinds = {nodes[name].gres for name in restart.hosts if name in nodes}
    partitions = set(job.partition.split(","))
    others = [node for node in free if node.name not in restart.hosts and not node.is_reserved]
    spares = [node for node in others if partitions.intersection(node.partitions)]
    # A busy spare counts too: Slurm 22.05 is slow to start a job whose reservation has too few nodes.
    spares = [node for node in spares if good or node.is_idle]
    spares.sort(key=lambda node: (node.gres not in kinds, not node.is_idle, node.is_powered_down))
    kept = [*good, *(node.name for node in spares[: len(restart.hosts) - len(good)])]
    # The owner's next job must not start meanwhile, because it would use up the owner's QOS limits.
    if any(other.job.uid == job.uid and other.job.reason.startswith(("QOS", "Assoc")) for other in runs):
        kept += (node.name for node in spares if node.is_idle and node.name not in kept)
    return kept


def nodes_to_avoid(record: JobRecord, faults: Iterable[NodeFault]) -> set[str]:
    """After the restart, a node is avoided only until it is healthy."""
    blamed = {record.restart.node if record.restart else ""}.union(*record.excluded.values())
    return {fault.node for fault in faults if fault.node in blamed or (record.restart and fault.breaks_jobs)}


def is_behind(run: Run, runs: Iterable[Run]) -> bool:
    waiting = (other.job for other in runs if other.job.state == "PENDING" and other is not run)
    return any(job.priority >= run.job.priority for job in waiting)


def nodes_to_set_down(state: ControllerState, faults: Iterable[NodeFault], is_overdue: bool) -> dict[str, str]:
    """The faulty nodes that Slurm must stop waiting for, each with the reason to give.

    Only gpufleet's own drain qualifies, or a node that is gone. So neither the cap nor a person's drain is affected.
    """
    reasons = {}
    for fault in faults:
        record, node = state.record_of(fault.node), state.nodes[fault.node]
        if record.intent:
            continue
        if record.drain and node.is_out_for(record.drain.reason) and (is_overdue or fault.name == LOST):
            reasons[node.name] = node.reason
        elif fault.name == LOST and not node.is_out_of_service:
            reasons[node.name] = _SLURMS_REASON
    return reasons


def has_live_job(node: str, runs: Iterable[Run]) -> bool:
    live = ("RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING", "RESIZING", "SIGNALING")
    return any(part.state in live and node in part.hosts for run in runs for part in run.parts)
