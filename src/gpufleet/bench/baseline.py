"""The site's saved figures: what each kind of run typically gave when the cluster was known to be well."""

from __future__ import annotations

from pathlib import Path

from gpufleet.bench.criteria import figures_from_json
from gpufleet.bench.verdicts import Report
from gpufleet.errors import UserError
from gpufleet.stored import Format

_FORMAT = Format("gpufleet-baseline", 1)


def load(path: Path) -> dict[str, float]:
    return _FORMAT.load(path, lambda document: figures_from_json(document["bytes_s"]))


def save(path: Path, report: Report) -> None:
    """Figures for other kinds of run are kept. A kind that fell short as a whole does not lower the standard."""
    saved = load(path) if path.exists() else {}
    figures = {
        comparison.name: comparison.typical
        for comparison in report.comparisons
        if comparison.typical
        and not (comparison.below_floor or comparison.below_baseline)
        and comparison.typical >= saved.get(comparison.name, 0) * (1 - comparison.criteria.tolerance)
    }
    if not figures:
        raise UserError(
            f"{path} was not written: no test passed its floor and baseline, so there is nothing to save. "
            "To accept a lower figure, delete its line from the baseline."
        )
    _FORMAT.save(path, {"bytes_s": dict(sorted({**saved, **figures}.items()))})
