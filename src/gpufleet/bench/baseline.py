"""Load and save the baseline: the best typical figure that each kind of run has given so far."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.bench.criteria import Criteria
from gpufleet.bench.verdicts import BenchmarkReport
from gpufleet.common import convert
from gpufleet.common.files import explained
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

_FORMAT = Format("gpufleet-baseline", 1)


def load(path: Path) -> dict[str, float]:
    return _FORMAT.load(path, _figures_in)


def save(path: Path, report: BenchmarkReport, compared_with: Mapping[str, float] | None = None) -> None:
    """Add figures and raise figures. No figure of this file, or of `compared_with`, is lowered or removed."""
    reference = _highest(_saved_in(path), compared_with or {})
    figures = {
        comparison.name: comparison.typical
        for comparison in report.comparisons
        if comparison.typical
        and not (comparison.below_floor or comparison.below_baseline)
        and comparison.typical >= reference.get(comparison.name, 0) * (1 - comparison.criteria.tolerance)
    }
    if not figures:
        raise UserError(
            f"{path} was not written: no test reached its floor and baseline, so there is nothing to save. "
            "To accept lower figures after a change of hardware, use --new-baseline."
        )
    _FORMAT.save(path, {"bytes_s": _highest(reference, figures)})


def replace_figures(path: Path, report: BenchmarkReport) -> None:
    """Replace the saved figures with the measured ones, even if they are lower. A copy of the old file is kept."""
    saved = _saved_in(path)
    figures = {each.name: each.typical for each in report.comparisons if each.typical and not each.below_floor}
    if not figures:
        raise UserError(f"{path} was not written: no test passed and reached its floor, so there is nothing to save.")
    if saved:
        copy = f"{path}.{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
        with explained(f"{copy}: cannot be written", "Check its folder."):
            shutil.copy(path, copy)
    _FORMAT.save(path, {"bytes_s": dict(sorted((saved | figures).items()))})


def _figures_in(document: Any) -> dict[str, float]:
    checked = Criteria(baseline=convert.from_json(dict[str, float], document["bytes_s"]))
    return dict(checked.baseline)


def _saved_in(path: Path) -> dict[str, float]:
    return load(path) if path.exists() else {}


def _highest(one: Mapping[str, float], other: Mapping[str, float]) -> dict[str, float]:
    return {name: max(one.get(name, 0), other.get(name, 0)) for name in sorted({*one, *other})}
