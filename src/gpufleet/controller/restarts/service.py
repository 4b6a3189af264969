"""The thread of the restarts. In each round it reads Slurm's jobs, asks the policy, and advances each restart."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from gpufleet.common.service import ProblemLog
from gpufleet.controller.loop import Controller
from gpufleet.controller.nodes.records import has_jobs
from gpufleet.controller.restarts import lost_nodes, policy
from gpufleet.controller.restarts.faults import current_faults
from gpufleet.controller.restarts.queue import Run, requeued_runs, runs_of
from gpufleet.controller.restarts.records import Keeping
from gpufleet.controller.restarts.requeuer import Requeuer
from gpufleet.errors import UserError
from gpufleet.slurm import nodes as slurm_nodes
from gpufleet.slurm import queue, reachability, running

_BUSY_PAUSE_S = 1
_WATCHFUL_PAUSE_S = 5
_RESTING_PAUSE_S = 60
_HURRY_S = 90  # a restart that takes longer is waiting for nodes
_MAX_LOOKUPS = 20  # in one round, of jobs that no fault is near


class RestartService:
    def __init__(self, controller: Controller) -> None:
        self._controller, self._state = controller, controller.state
        self._runs: dict[int, Run] = {}
        self._unreachable_since: dict[str, float] = {}
        self._problems = ProblemLog("jobs may not be restarted")

    def run(self) -> NoReturn:
        wake = self._controller.jobs_need_round
        while True:
            wake.clear()
            seen, pause_s = self._cluster_in_short(), self.run_round()
            due = time.monotonic() + pause_s
            rest_s = 0 if self._state.settings.restart_jobs else running.rest_after_s(len(self._runs))
            time.sleep(max(_BUSY_PAUSE_S, rest_s))
            while time.monotonic() < due and seen == self._cluster_in_short() and not wake.wait(_BUSY_PAUSE_S):
                pass

    def run_round(self) -> float:
        """Returns the longest pause until the next round."""
        try:
            problem = self._round()
        except Exception as error:  # no bug in the restarts may stop the draining
            problem = str(error) if isinstance(error, UserError) else repr(error)
        self._problems.report(problem)
        return _WATCHFUL_PAUSE_S if problem else self._pause_s(time.time())

    def _round(self) -> str:
        state = self._state
        with self._controller.lock:
            nodes = dict(state.nodes)
            if not nodes:  # Slurm has not answered yet
                return ""
            state.restarts.faults = faults = current_faults(state, time.time())
        if not (any(map(has_jobs, nodes.values())) or self._runs or state.restarts.jobs or faults):
            return ""
        self._probe_silent_nodes()
        runs = runs_of(running.read_jobs(), self._runs)
        runs = self._with_gpus(runs, {fault.node for fault in faults})
        requeued = requeued_runs(runs, self._runs, time.time())
        if requeued:
            nodes = {**nodes, **slurm_nodes.read_nodes()}  # a node may have gone down a moment ago
        now = time.time()
        with self._controller.lock:
            faults = [*faults, *lost_nodes.lost_nodes(state, self._unreachable_since, now)]
            policy.forget_old(state, runs, now)
            policy.decide(state, [*requeued, *(run for run in runs.values() if run.hosts)], faults, nodes, now)
            self._controller.save()
        self._runs = runs
        if state.restarts.in_progress:
            nodes = slurm_nodes.read_nodes()
        return self._advance(Requeuer(self._controller, runs, nodes, faults, now))

    def _advance(self, requeuer: Requeuer) -> str:
        """It returns Slurm's refusal for one job, which must not delay the others."""
        problem = ""
        for record in self._state.restarts.jobs:
            try:
                requeuer.advance(record)
            except UserError as error:
                problem = f"job {record.run.id}: {error}"
        with self._controller.lock:
            self._controller.save()
        return problem

    def _with_gpus(self, runs: Mapping[int, Run], faulty: Collection[str]) -> dict[int, Run]:
        """Slurm shows a job's GPUs only while it runs. So for a job that asks, they are read before it can crash."""
        unknown = [run for run in runs.values() if run.is_running and run.gpus is None]
        near_a_fault = [run for run in unknown if any(host in faulty for host in run.hosts)]
        asking = [run for run in unknown if run.asks_for_restarts][:_MAX_LOOKUPS]
        known = dict(runs)
        for number, run in {run.job.number: run for run in (*near_a_fault, *asking)}.items():
            with suppress(UserError):  # it has just ended
                known[number] = replace(run, gpus=_read_gpus(run))
        return known

    def _probe_silent_nodes(self) -> None:
        with self._controller.lock:
            suspects = lost_nodes.suspects(self._state, time.time())
            witnesses = lost_nodes.witnesses(self._state, suspects)
        silent = reachability.unreachable(suspects) if suspects and witnesses else set()
        if silent and reachability.unreachable(witnesses) == set(witnesses):
            silent = set()
        self._unreachable_since = {name: self._unreachable_since.get(name, time.time()) for name in silent}

    def _pause_s(self, now: float) -> float:
        saved, longest_s = self._state.restarts, self._state.settings.restart_keep_place_s
        restarts = [each for each in saved.in_progress if now - each.at <= longest_s]  # a job may wait for days
        faulty = {fault.node for fault in saved.faults}
        if any(now - restart.at < _HURRY_S or restart.keeping is Keeping.RESERVED for restart in restarts):
            return _BUSY_PAUSE_S
        live = (run for run in self._runs.values() if run.is_running or run.is_completing)
        is_near_a_fault = any(faulty.intersection(run.hosts) for run in live)
        return _WATCHFUL_PAUSE_S if restarts or is_near_a_fault or self._unreachable_since else _RESTING_PAUSE_S

    def _cluster_in_short(self) -> object:
        """It changes when a node gets its first job, goes down or falls silent. The main loop has read it already."""
        with self._controller.lock:
            states = {name: node.state for name, node in self._state.nodes.items()}
            return states, lost_nodes.suspects(self._state, time.time())


def _read_gpus(run: Run) -> frozenset[queue.GpuSlot] | None:
    """None if the run has ended meanwhile: Slurm then shows no GPUs, as for a job that has none."""
    parts = (queue.QueuedJob(part.number, part.state, part.user, name=part.name) for part in run.parts)
    slots = frozenset(slot for part in parts for slot in queue.read_gpu_slots(part))
    return slots if slots or running.is_running(run.job) else None
