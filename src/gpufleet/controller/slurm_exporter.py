"""Write Slurm's metrics, in a thread of gpufleet-controller. The nodes come from the main loop's last round.

Metrics that name users, accounts or jobs go into a private folder, and are written only if that folder exists.
"""

from __future__ import annotations

import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from gpufleet.common.metrics import MetricsFile, gauge, private_folder
from gpufleet.common.service import ProblemLog
from gpufleet.controller.metrics_paths import MetricsPaths
from gpufleet.errors import UserError
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.power_state import PowerState
from gpufleet.slurm.queue import GpuSlot, QueuedJob, read_gpu_slots, read_queue

_SHORTEST_PAUSE_S = 5
_SNAPSHOT_TIMEOUT_S = 60
_MAX_LOOKUPS = 50  # in one round, so that a burst of new jobs is not a burst of calls to slurmctld
_MAX_TEXT_CHARACTERS = 250
_MAX_USERS = 100
_MAINTENANCE_REASONS = ("maintenance", "rolling maintenance")  # a person's, and playbooks/maintenance.yml's


class NodeSnapshot(NamedTuple):
    nodes: list[Node]
    power: dict[str, PowerState]


class SlurmExporter:
    def __init__(self, metrics_dir: Path) -> None:
        paths = MetricsPaths.of(metrics_dir)
        self._file, self._private_file = MetricsFile(paths.slurm), MetricsFile(paths.slurm_jobs)
        self._private_dir = private_folder(metrics_dir)
        self._slots: dict[QueuedJob, list[GpuSlot]] = {}
        self._snapshot: NodeSnapshot | None = None
        self._has_snapshot = threading.Event()
        self._problems = ProblemLog("no metrics of Slurm")

    def set_snapshot(self, snapshot: NodeSnapshot | None) -> None:
        self._snapshot = snapshot
        self._has_snapshot.set()

    def run(self) -> NoReturn:
        while True:
            is_new = self._has_snapshot.wait(_SNAPSHOT_TIMEOUT_S)
            self._has_snapshot.clear()
            self.export(self._snapshot if is_new else None)
            time.sleep(_SHORTEST_PAUSE_S)

    def export(self, snapshot: NodeSnapshot | None) -> None:
        """If Slurm does not answer, no values are written, since old ones would look current."""
        problem = ""
        try:
            lines, names = self._metrics(snapshot)
        except Exception as error:  # no bug in the metrics may stop the draining
            lines, names, problem = [], [], str(error) or repr(error)
        self._problems.report(problem)
        if self._private_dir.is_dir():
            self._private_file.write(names)
        self._file.write([*lines, *gauge("slurm_up", "1 if Slurm's nodes and queue were read", [({}, not problem)])])

    def _metrics(self, snapshot: NodeSnapshot | None) -> tuple[list[str], list[str]]:
        if not snapshot:
            raise UserError("its nodes could not be read. See: gpufleet status")
        nodes = [node for node in snapshot.nodes if node.state != "FUTURE"]
        jobs = read_queue()
        holders = self._holders([job for job in jobs if job.state == "RUNNING"])
        partitions = sorted({partition for node in nodes for partition in node.partitions})
        lines = [
            *of_nodes(nodes, holders),
            *of_power(snapshot.power),
            *of_queue(jobs, partitions, time.time()),
        ]
        return lines, [*of_gpus(holders), *of_users(jobs)]

    def _holders(self, running: Collection[QueuedJob]) -> dict[GpuSlot, QueuedJob]:
        """A job keeps its GPUs, so Slurm is asked once. One that is requeued or resized counts as a new job."""
        self._slots = {job: self._slots[job] for job in running if job in self._slots}
        for job in [job for job in running if job not in self._slots][:_MAX_LOOKUPS]:
            with suppress(UserError):  # it has just ended
                self._slots[job] = read_gpu_slots(job)
        return {slot: job for job, slots in self._slots.items() for slot in slots}


def of_nodes(nodes: Collection[Node], holders: Mapping[GpuSlot, QueuedJob]) -> Iterator[str]:
    allocated = Counter(name for name, _ in holders)
    yield from gauge(
        "slurm_node_info",
        "The node's state, and why it is out of service",
        [({"slurm_node": node.name, "state": _state(node), "reason": _text(node.reason)}, 1) for node in nodes],
    )
    for name, meaning, values in (
        ("usable", "1 if the node takes jobs", [node.is_usable for node in nodes]),
        ("maintenance", "1 if the node is out on purpose", [_is_in_maintenance(node) for node in nodes]),
        ("taken_out", "1 if Slurm itself has taken the node out", [node.is_taken_out_by_slurm for node in nodes]),
        ("gpus", "The GPUs that Slurm has on the node", [node.gpus for node in nodes]),
        ("gpus_allocated", "The node's GPUs that jobs hold", [allocated[node.name] for node in nodes]),
    ):
        samples = [({"slurm_node": node.name}, value) for node, value in zip(nodes, values)]
        yield from gauge(f"slurm_node_{name}", meaning, samples)


def of_power(power: Mapping[str, PowerState]) -> Iterator[str]:
    yield from gauge(
        "slurm_node_power",
        "The power state of a node that is not awake as usual: asleep, waking, left-on or wake-failed",
        [
            ({"slurm_node": name, "phase": it.phase.value, "problem": _text(it.problem)}, 1)
            for name, it in power.items()
        ],
    )


def of_gpus(holders: Mapping[GpuSlot, QueuedJob]) -> Iterator[str]:
    """A GPU's job is a value and not a label, so a new job starts one series, however many GPUs it takes."""
    yield from gauge(
        "slurm_gpu_job_id",
        "The number of the job that holds the GPU",
        [({"slurm_node": node, "minor": minor, "user": job.user}, job.id) for (node, minor), job in holders.items()],
    )
    yield from gauge(
        "slurm_job_gpus",
        "How many GPUs a running job holds",
        [
            ({"job_id": job.id, "user": job.user, "account": job.account, "name": _text(job.name)}, count)
            for job, count in Counter(holders.values()).items()
        ],
    )


def of_queue(jobs: Collection[QueuedJob], partitions: Collection[str], now: float) -> Iterator[str]:
    """A job that may run in several partitions counts in the first."""
    counts = Counter({(partition, state): 0 for partition in partitions for state in ("pending", "running")})
    counts.update((_partition(job), job.state.lower()) for job in jobs)
    pending = [job for job in jobs if job.state == "PENDING"]
    waits = dict.fromkeys(partitions, 0.0)
    for job in pending:
        waits[_partition(job)] = max(waits.get(_partition(job), 0), now - (job.submitted_at or now))
    yield from gauge(
        "slurm_jobs",
        "Jobs in the queue",
        [({"partition": partition, "state": state}, count) for (partition, state), count in counts.items()],
    )
    for name, meaning, label, values in (
        ("longest_wait_seconds", "The age of the oldest pending job", "partition", waits.items()),
        ("pending_jobs_by_reason", "Why jobs wait", "reason", Counter(map(_cause, pending)).items()),
    ):
        yield from gauge(f"slurm_{name}", meaning, [({label: key}, value) for key, value in values])


def of_users(jobs: Collection[QueuedJob]) -> Iterator[str]:
    waiting = Counter(job.user for job in jobs if job.state == "PENDING").most_common(_MAX_USERS)
    yield from gauge(
        "slurm_pending_jobs_by_user",
        f"Pending jobs of the {_MAX_USERS} users who have the most",
        [({"user": user}, count) for user, count in waiting],
    )


def _is_in_maintenance(node: Node) -> bool:
    """A reboot that is only requested has not begun: the node still runs jobs, maybe for weeks."""
    is_announced = node.is_out_of_service and node.reason.lower().startswith(_MAINTENANCE_REASONS)
    is_rebooting = "REBOOT_ISSUED" in node.flags
    return is_announced or is_rebooting or "MAINTENANCE" in node.flags


def _state(node: Node) -> str:
    if node.is_drained and node.state != "DOWN":
        return "drained" if node.is_idle else "draining"
    return node.state.lower()


def _partition(job: QueuedJob) -> str:
    return job.partition.partition(",")[0]


def _cause(job: QueuedJob) -> str:
    """Some reasons end with a list of nodes, which would make a series of each list."""
    return re.split(r"[,:]", job.reason)[0][:60]


def _text(text: str) -> str:
    return text[:_MAX_TEXT_CHARACTERS]
