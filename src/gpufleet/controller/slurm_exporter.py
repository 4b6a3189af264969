"""Keep Slurm's metrics up to date, as a thread of the controller's service.

The names of users, accounts and jobs go into a private folder beside the others, and nowhere until somebody makes it.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from gpufleet.common.metrics import MetricsFile, gauge
from gpufleet.controller import slurm_metrics
from gpufleet.errors import UserError
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.queue import Job, Seat, read_queue, read_seats
from gpufleet.slurm.sleep import read_sleep

_INTERVAL_S = 10
_MAX_LOOKUPS = 50  # in one round, so that a burst of new jobs is not a burst of calls to slurmctld

_log = logging.getLogger(__name__)


class SlurmExporter:
    def __init__(self, metrics_dir: Path) -> None:
        self._file = MetricsFile(metrics_dir / "slurm.prom")
        self._private_dir = Path(f"{metrics_dir}-private")
        self._private_file = MetricsFile(self._private_dir / "slurm-jobs.prom")
        self._seats: dict[Job, list[Seat]] = {}
        self._problem = ""

    def run(self) -> NoReturn:
        while True:
            self.export()
            time.sleep(_INTERVAL_S)

    def export(self) -> None:
        """Without an answer there are no figures, since old ones would pass for new."""
        lines: list[str] = []
        names: list[str] = []
        problem = ""
        try:
            lines, names = self._read()
        except Exception as error:  # no fault in the metrics may stop the draining
            problem = str(error) or repr(error)
        if problem and problem != self._problem:
            _log.error("no metrics of Slurm: %s", problem)
        self._problem = problem
        if self._private_dir.is_dir():
            self._private_file.write(names)
        self._file.write([*lines, *gauge("slurm_up", "1 if Slurm's nodes and queue were read", [({}, not problem)])])

    def _read(self) -> tuple[list[str], list[str]]:
        nodes = [node for node in read_nodes().values() if node.state != "FUTURE"]
        jobs = read_queue()
        holders = self._holders([job for job in jobs if job.state == "RUNNING"])
        partitions = sorted({partition for node in nodes for partition in node.partitions})
        lines = [
            *slurm_metrics.of_nodes(nodes, holders),
            *slurm_metrics.of_sleep(read_sleep(nodes)),
            *slurm_metrics.of_queue(jobs, partitions, time.time()),
        ]
        return lines, [*slurm_metrics.of_gpus(holders), *slurm_metrics.of_users(jobs)]

    def _holders(self, running: Collection[Job]) -> dict[Seat, Job]:
        """A job keeps its GPUs, so Slurm is asked once. One that is requeued or resized counts as another."""
        self._seats = {job: self._seats[job] for job in running if job in self._seats}
        for job in [job for job in running if job not in self._seats][:_MAX_LOOKUPS]:
            with suppress(UserError):  # it has just ended
                self._seats[job] = read_seats(job)
        return {seat: job for job, seats in self._seats.items() for seat in seats}
