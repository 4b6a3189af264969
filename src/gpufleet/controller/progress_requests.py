"""Put what the agents say about running jobs on the board, with the time at which it arrived."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from gpufleet.common.convert import from_json, to_json
from gpufleet.jobs.progress.board import ProgressBoard
from gpufleet.jobs.progress.messages import GpuReading, ProgressReport
from gpufleet.protocol.reports import NodeReport


def answer(board: ProgressBoard, fields: Any) -> dict[str, Any]:
    return dict(to_json(board.record_report(from_json(ProgressReport, fields), time.monotonic())))


def record_samples(board: ProgressBoard, node: str, jobs: Mapping[str, Any]) -> None:
    """An agent that is not upgraded yet sends no readings."""
    readings = {int(job): from_json(list[GpuReading], entry.get("readings", [])) for job, entry in jobs.items()}
    board.record_gpus(node, readings, time.monotonic())


def record_jobs_on(board: ProgressBoard, report: NodeReport) -> None:
    board.record_jobs_on(report.node, report.jobs, time.monotonic())
