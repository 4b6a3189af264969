"""What gpufleet-controller knows of one run of a job, and when it needs each node's next report.

Every time here is of the controller's monotonic clock.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gpufleet.jobs.comment import parse_comment
from gpufleet.jobs.progress.gpus import GpuHistory
from gpufleet.jobs.progress.messages import GpuReading, Instruction, ProgressReport
from gpufleet.slurm.running import Job

DEFAULT_LIMIT_S = 300

_SHORTEST_LIMIT_S = 10
_EVIDENCE_EVERY_S = 60
_EVIDENCE_LEAD_S = 2 * _EVIDENCE_EVERY_S  # so that two reports have evidence when the limit is reached
_UNWATCHED = Instruction(report_in_s=600, look_every_s=600)
_FOLLOW_S = 2
_ROUNDING_S = 3


class NodeView(NamedTuple):
    report: ProgressReport
    silent_since: float
    seen_at: float

    @property
    def rank(self) -> tuple[bool, float]:
        return self.report.has_written, self.silent_since


class Run:
    def __init__(self, job: Job, now: float) -> None:
        self.job, self.hosts = job, set(job.hosts)
        self.views: dict[str, NodeView] = {}
        self._latest = self._leader = ""  # the nodes with the latest `silent_since`, and the highest `rank`
        self.gpus: dict[tuple[str, int], GpuHistory] = {}  # by node and index
        self._gpus_on: dict[str, set[int]] = {}
        self._running_since, self._paused_s = now - job.elapsed_s, 0.0

    def follow(self, job: Job, now: float, wall_time: float) -> None:
        """Slurm does not count the time of a suspension as elapsed. That shows one that has ended already."""
        paused_s = wall_time - job.started_at - job.elapsed_s
        if {job.state, self.job.state} != {"RUNNING"} or abs(paused_s - self._paused_s) > _ROUNDING_S:
            self._running_since, self._paused_s = now, paused_s
        self.job, self.hosts = job, self.hosts if job.nodes == self.job.nodes else set(job.hosts)

    def record_report(self, report: ProgressReport, now: float) -> None:
        if report.node in self.hosts:
            self._set_view(report.node, NodeView(report, now - report.silent_s, now))

    def record_absence(self, node: str, seen_at: float) -> None:
        """The job has no step on that node. If it had files there, it may have written them until now."""
        view = self.views.get(node)
        if not view or view.seen_at < seen_at:
            since = seen_at if view and view.report.has_output else view.silent_since if view else self._running_since
            self._set_view(node, NodeView(ProgressReport(node, self.job.number, 0, 0, False), since, seen_at))
            self.record_gpus(node, [], seen_at)

    def record_gpus(self, node: str, readings: Iterable[GpuReading], now: float) -> None:
        """A GPU on which the job has no process any more is forgotten."""
        used = {reading.index: reading for reading in readings}
        for index in self._gpus_on.get(node, set()) - used.keys():
            del self.gpus[node, index]
        self._gpus_on[node] = set(used)
        for index, reading in used.items():
            if gpu := self.gpus.get((node, index)):
                gpu.add(reading, now)
            else:
                self.gpus[node, index] = GpuHistory(reading, now)

    @property
    def asked_limit_s(self) -> int | None:
        asked_s = parse_comment(self.job.comment).hang_s
        return asked_s and max(asked_s, _SHORTEST_LIMIT_S)

    @property
    def limit_s(self) -> int:
        return self.asked_limit_s or DEFAULT_LIMIT_S

    @property
    def shows_all_output(self) -> bool:
        """An interactive job writes to a terminal elsewhere, and a heterogeneous one has nodes in other jobs."""
        return self.job.is_batch and not self.job.leader

    @property
    def silent_since(self) -> float:
        return max(self._running_since, self.views[self._latest].silent_since) if self.views else self._running_since

    @property
    def writes(self) -> bool:
        return any(view.report.has_written and view.report.silent_s < self.limit_s for view in self.views.values())

    def proven_silence_s(self, oldest: float) -> float:
        """For how long all of its nodes have seen no output. 0 if one has not reported since `oldest`."""
        views = [self.views[host] for host in self.hosts if host in self.views]
        is_known = len(views) == len(self.hosts) and any(view.report.has_output for view in views)
        if not (is_known and self.shows_all_output and self.job.state == "RUNNING"):
            return 0
        until = min(view.seen_at for view in views)
        return until - self.silent_since if until >= oldest else 0

    def instruction_for(self, node: str, now: float) -> Instruction:
        """No report is needed before a hang is possible.

        The node that saw the last output reports first. Usually it has seen more, and the others then learn that.
        """
        if not self.shows_all_output:
            return _UNWATCHED
        instruction = self._next_report(now - self.silent_since)
        if self.asked_limit_s:
            instruction = replace(instruction, look_every_s=min(max(self.asked_limit_s / 30, 3), 60))
        return replace(instruction, report_in_s=max(instruction.report_in_s, 1) + _FOLLOW_S * (node != self._leader))

    def _set_view(self, node: str, view: NodeView) -> None:
        """Only a report of one of the two leading nodes can make it necessary to look at all nodes."""
        self.views[node] = view
        rivals = (
            self.views if node in (self._latest, self._leader) else (self._latest or node, self._leader or node, node)
        )
        self._latest = max(rivals, key=lambda name: self.views[name].silent_since)
        self._leader = max(rivals, key=lambda name: self.views[name].rank)

    def _next_report(self, silent_s: float) -> Instruction:
        limit_s = self.limit_s
        evidence_from_s = limit_s - _EVIDENCE_LEAD_S if limit_s > 2 * _EVIDENCE_LEAD_S else limit_s
        if silent_s < evidence_from_s:
            return Instruction(evidence_from_s - silent_s)
        if not self.asked_limit_s and not self.gpus:  # on CPUs, silence is common and evidence is rare
            return Instruction(DEFAULT_LIMIT_S, wants_evidence=True, awaits_output=silent_s >= limit_s)
        if silent_s < limit_s:
            return Instruction((limit_s - silent_s) % _EVIDENCE_EVERY_S, wants_evidence=True)
        # Soon at first, because a node's report may have come just too early.
        soon_s = min(max(silent_s - limit_s, 5), _EVIDENCE_EVERY_S) if self.asked_limit_s else _EVIDENCE_EVERY_S
        return Instruction(soon_s, wants_evidence=True, awaits_output=True)
