"""Parse the line of JSON that the training benchmark prints for each mode."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gpufleet.bench.parse.documents import Document, runs_in
from gpufleet.bench.runs import TRAINING, RunOutcome, ToolRun, Training
from gpufleet.bench.trainer import FORMAT, MODES, VERSION

_SIGNATURE = f'{{"format": "{FORMAT}"'
_RECIPE = "{rows} x {features} -> {targets}, {epochs} epochs, batch {batch}, seed {seed}"


def runs(documents: Iterable[Document], file: str) -> list[tuple[int, ToolRun]]:
    matching = (document for document in documents if document.text.startswith(_SIGNATURE))
    return list(runs_in(matching, lambda content: [_run(content, file)], file, TRAINING))


def _run(content: Mapping[str, Any], file: str) -> ToolRun:
    if content["version"] > VERSION:
        return ToolRun(file, TRAINING, None, RunOutcome.INVALID, "a newer gpufleet wrote it. Upgrade gpufleet")
    if content["mode"] not in MODES:
        raise ValueError(content["mode"])
    run = ToolRun(
        file,
        TRAINING,
        content["mode"],
        RunOutcome.PASS,
        hosts=(str(content["host"]),),
        version=str(content.get("software", "")),
        variant=_RECIPE.format_map(content["recipe"]),
        gpus_seen=int(content["gpus"]) if "gpus" in content else None,
    )
    if "error" in content:
        return replace(run, outcome=RunOutcome.FAIL, problem=str(content["error"]))
    if "skipped" in content:
        return replace(run, outcome=RunOutcome.SKIPPED, problem=str(content["skipped"]))
    figures = {name: float(content[name]) for name in ("compile_s", "training_s", "mae", "mse", "r2")}
    if not all(map(math.isfinite, figures.values())) or figures["training_s"] <= 0:
        raise ValueError(figures)
    devices, start = str(content["devices"]), str(content["start"])
    return replace(run, training=Training(devices, bool(content["logical_cpus"]), start, **figures))
