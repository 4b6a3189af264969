"""Parse the JSON that nccl-tests writes with -J. It holds the job's whole environment, which is not kept."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from gpufleet.bench.parse.documents import Document, runs_in
from gpufleet.bench.parse.nccl_run import NOT_MPI, NcclRun, Row, collective_of, row_kind
from gpufleet.bench.parse.numbers import number
from gpufleet.bench.runs import NCCL, ToolRun

_SIGNATURE = re.compile(r'"(?:nccl_version|out_of_place|average_bus_bandwidi?th)"\s*:|"args"\s*:\s*\[\s*"[^"]*_perf')
_TASK_COUNTS = ("SLURM_STEP_NUM_TASKS=", "OMPI_COMM_WORLD_SIZE=")


def runs(documents: Iterable[Document], file: str) -> list[tuple[int, ToolRun]]:
    matching = (document for document in documents if _SIGNATURE.search(document.text))
    return list(runs_in(matching, lambda content: [_run(content).to_run(file)], file, NCCL))


def _run(content: Mapping[str, Any]) -> NcclRun:
    run = NcclRun(test=collective_of(content["args"][0]) if content.get("args") else None)
    if "nccl_version" in content:
        run.version = f"NCCL {content['nccl_version']}"
    config = content.get("config", {})
    devices = config.get("devices") or content.get("devices", [])
    gpus_a_task = min(int(config.get("nthreads", 1)) * int(config.get("ngpus", 1)), 1024)
    for device in devices:  # one entry for each task, even if the task uses several GPUs
        run.hosts.update(dict.fromkeys(range(device["rank"], device["rank"] + gpus_a_task), str(device["hostname"])))
        run.gpus.add(" ".join(device.get("device_info", "").split()))
        run.splits.add(str(device.get("group")))
    if len(devices) == 1 and _tasks_launched(content.get("env", [])) > 1:
        run.invalid = NOT_MPI
    run.rows = [row for row in map(_row, content.get("results", [])) if row]
    bounds = content.get("out_of_bounds", {})
    run.out_of_bounds = bool(bounds.get("count")) or _is_false(bounds.get("okay"))
    average = content.get("average_bus_bandwidth", content.get("average_bus_bandwidith"))  # as spelt before 2.17.9
    if isinstance(average, Mapping):
        run.below_minimum = _is_false(average.get("okay"))
        average = average.get("bandwidth", average.get("bandwidith"))
    run.ended, run.average = average is not None, number(average)
    # in a finished run, they are only warnings
    for error in [] if run.ended else filter(None, content.get("errors", [])):
        run.add_error(str(error))
    return run


def _row(result: Mapping[str, Any]) -> Row | None:
    groups = [result[place] for place in ("out_of_place", "in_place") if result.get(place)]
    if not groups:
        return None
    size, busbw = number(result["size"]), number(groups[0]["bus_bw"])
    time_us = number(groups[0].get("time", groups[0].get("cpu_time")))
    if size is None or busbw is None or time_us is None:
        return None
    kind = row_kind(result.get("type", "").strip(), result.get("redop", "").strip())
    wrong = tuple(number(group.get("nwrong")) for group in groups)
    return Row(int(size), int(result.get("count", 0)), kind, time_us * 1e-6, busbw, wrong)


def _tasks_launched(environment: Iterable[str]) -> float:
    counts = (number(entry.partition("=")[2]) or 1 for entry in environment if entry.startswith(_TASK_COUNTS))
    return max(counts, default=1)


def _is_false(flag: Any) -> bool:
    return flag in (False, "false")
