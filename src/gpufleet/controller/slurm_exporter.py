"""Write Slurm's metrics, in a thread of gpufleet-controller. The nodes come from the main loop's last round.

Metrics that name users, accounts or jobs go into a private folder, and are written only if that folder exists.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from gpufleet.common.metrics import MetricsFile, gauge
from gpufleet.common.service import ProblemLog
from gpufleet.controller import slurm_metrics
from gpufleet.errors import UserError
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.power_state import PowerState
from gpufleet.slurm.queue import GpuSlot, QueuedJob, read_gpu_slots, read_queue

_SHORTEST_PAUSE_S = 5
_SNAPSHOT_TIMEOUT_S = 60
_MAX_LOOKUPS = 50  # in one round, so that a burst of new jobs is not a burst of calls to slurmctld


class NodeSnapshot(NamedTuple):
    nodes: list[Node]
    sleep: dict[str, PowerState]


class SlurmExporter:
    def __init__(self, metrics_dir: Path) -> None:
        self._file = MetricsFile(metrics_dir / "slurm.prom")
        self._private_dir = Path(f"{metrics_dir}-private")
        self._private_file = MetricsFile(self._private_dir / "slurm-jobs.prom")
        self._seats: dict[QueuedJob, list[GpuSlot]] = {}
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
            *slurm_metrics.of_nodes(nodes, holders),
            *slurm_metrics.of_sleep(snapshot.sleep),
            *slurm_metrics.of_queue(jobs, partitions, time.time()),
        ]
        return lines, [*slurm_metrics.of_gpus(holders), *slurm_metrics.of_users(jobs)]

    def _holders(self, running: Collection[QueuedJob]) -> dict[GpuSlot, QueuedJob]:
        """A job keeps its GPUs, so Slurm is asked once. One that is requeued or resized counts as a new job."""
        self._seats = {job: self._seats[job] for job in running if job in self._seats}
        for job in [job for job in running if job not in self._seats][:_MAX_LOOKUPS]:
            with suppress(UserError):  # it has just ended
                self._seats[job] = read_gpu_slots(job)
        return {seat: job for job, seats in self._seats.items() for seat in seats}
