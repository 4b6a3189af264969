"""Decide which jobs a fault has hit, and which are restarted. It changes only the state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from gpufleet.common.units import local_time
from gpufleet.common.words import counted
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.controller.restarts.faults import faults_that_hit
from gpufleet.controller.restarts.queue import REQUEUED, Run
from gpufleet.controller.restarts.records import JobRecord, NodeFault, Restart
from gpufleet.jobs.events import Hang, JobEvent, RunKey
from gpufleet.slurm.nodes import Node

_DO_NOT_REQUEUE = 93  # as in NVIDIA's resiliency extension
_HOUR_S, _DAY_S = 3600, 86400
_HANG = "a hang"  # no node has this name


def forget_old(state: ControllerState, runs: Mapping[int, Run], now: float) -> None:
    saved = state.restarts
    saved.restarted_at = [at for at in saved.restarted_at if now - at < _HOUR_S]
    saved.jobs = [record for record in saved.jobs if record.restart or run_of(record, runs)]
    for record in saved.jobs:
        record.restarted_at = [at for at in record.restarted_at if now - at < _DAY_S]


def run_of(record: JobRecord, runs: Mapping[int, Run]) -> Run | None:
    """The job as it is now, or None if Slurm has forgotten it."""
    run = runs.get(record.run.number)
    return run if run and run.is_same_job(record) else None


def decide(
    state: ControllerState, runs: Iterable[Run], faults: Sequence[NodeFault], nodes: Mapping[str, Node], now: float
) -> None:
    """The largest jobs come first, in case the cluster's cap has no room for all."""
    records = {record.run.number: record for record in state.restarts.jobs}
    for run in sorted(runs, key=lambda run: -len(run.hosts)):
        record = records.get(run.job.number)
        if record and not run.is_same_run(record) and (record.restart or _is_only_ending(run)):
            continue
        if hits := faults_that_hit(run, faults, nodes):
            record = _record_for(state, run, record)
            if not record.is_hit:
                record.is_hit = True
                state.log_job(JobEvent.HIT, record.run, hits[0].node, hits[0].summary + _its_end(run), now)
            _decide_once(state, run, record, {fault.node: fault for fault in hits[::-1]}, now)
        elif hang := _hang_of(state, run):
            _decide_once(state, run, _record_for(state, run, record), {_HANG: hang}, now)
        elif record and run.is_running:
            record.decided_for = []


def refusal(run: Run) -> str:
    """Why the job itself rules a restart out, or empty."""
    job = run.job
    if not job.is_batch:
        return "Slurm can requeue only jobs from sbatch"
    if not all(part.may_requeue for part in run.parts):
        return "it has --no-requeue, or Slurm has JobRequeue=0"
    if job.state == "CANCELLED":
        return "it was cancelled"
    if run.has_failed and job.exit_code == _DO_NOT_REQUEUE:
        return f"its exit code {_DO_NOT_REQUEUE} asks for no restart"
    if run.has_failed and run.has_successor:  # the two could run at once, and write the same checkpoint
        return "its failure has released a job that waited for it with --dependency"
    return "" if run.is_running or job.state in ("COMPLETING", "FAILED", REQUEUED) else f"it ended as {job.state}"


def _hang_of(state: ControllerState, run: Run) -> Hang | None:
    hangs = (state.hangs.get(RunKey.of(part)) for part in run.parts)
    return next(filter(None, hangs), None) if run.is_running and run.asks_for_restarts else None


def _is_only_ending(run: Run) -> bool:
    """Just after a requeue, Slurm shows a start time for a job that has not started again."""
    return run.job.state == "COMPLETING" and not run.has_failed


def _record_for(state: ControllerState, run: Run, record: JobRecord | None) -> JobRecord:
    if not record:
        record = JobRecord(run.key, run.job.restarts)
        state.restarts.jobs.append(record)
    elif not run.is_same_run(record):
        record.run, record.requeues = run.key, run.job.restarts
        record.is_hit, record.decided_for = False, []
    return record


def _its_end(run: Run) -> str:
    """A requeue makes Slurm rewrite the record of a run that has failed, so its end is written down here first."""
    job = run.job
    return f". The run failed at {local_time(job.ended_at)} with exit code {job.exit_code}" if run.has_failed else ""


def _decide_once(
    state: ControllerState, run: Run, record: JobRecord, troubles: Mapping[str, NodeFault | Hang], now: float
) -> None:
    """Once for each trouble: a run can last for weeks, and an earlier refusal says nothing about its next fault."""
    new = sorted(troubles.keys() - record.decided_for)
    if not new or record.restart or not run.asks_for_restarts or run.is_paused:
        return
    record.decided_for = [*record.decided_for, *new]
    node, why = troubles[new[0]].node, troubles[new[0]].summary
    capped = _reached_cap(state, record) or (_reached_share(state, record, now) if new == [_HANG] else "")
    if refused := refusal(run) or capped:
        state.log_job(JobEvent.NOT_RESTARTED, record.run, node, refused, now)
    elif not state.settings.restart_jobs:
        state.log_job(JobEvent.WOULD_RESTART, record.run, node, f"health_service_restart_jobs is off. {why}", now)
    else:
        record.restart = Restart(now, why, node, run.hosts, run.job.batch_host)
        record.restarted_at.append(now)
        state.restarts.restarted_at.append(now)


def _reached_cap(state: ControllerState, record: JobRecord) -> str:
    settings = state.settings
    if (count := len(record.restarted_at)) >= settings.restarts_per_job:
        return f"it had {counted(count, 'restart')} in the last day (health_service_restarts_per_job)"
    if (count := len(state.restarts.restarted_at)) >= settings.restarts_per_hour:
        return f"the cluster had {counted(count, 'restart')} in the last hour (health_service_restarts_per_hour)"
    return ""


def _reached_share(state: ControllerState, record: JobRecord, now: float) -> str:
    """An array whose `hang=` is too short must not use up the cluster's cap."""
    own = (each for each in state.restarts.jobs if each.run.uid == record.run.uid)
    count = sum(now - at < _HOUR_S for each in own for at in each.restarted_at)
    if 2 * count < state.settings.restarts_per_hour:
        return ""
    return f"its owner had {counted(count, 'restart')} in the last hour (half of health_service_restarts_per_hour)"
