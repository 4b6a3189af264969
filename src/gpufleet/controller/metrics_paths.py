"""Name the metrics files that only the active gpufleet-controller writes."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gpufleet.common.metrics import private_folder


class MetricsPaths(NamedTuple):
    controller: Path
    slurm: Path
    summary: Path
    slurm_jobs: Path
    job_events: Path

    @classmethod
    def of(cls, metrics_dir: str | Path) -> MetricsPaths:
        public, private = Path(metrics_dir), private_folder(metrics_dir)
        return cls(
            controller=public / "controller.prom",
            slurm=public / "slurm.prom",
            summary=public / "summary.prom",
            slurm_jobs=private / "slurm-jobs.prom",
            job_events=private / "job-events.prom",
        )
