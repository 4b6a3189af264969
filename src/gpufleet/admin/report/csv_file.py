"""Show a report's runs as CSV, with one row for each run."""

from __future__ import annotations

import csv
import io

from gpufleet.bench.show.document import run_as_json
from gpufleet.bench.verdicts import BenchmarkReport

COLUMNS = (
    *("file", "tool", "test", "status", "hosts", "hardware", "variant", "simulated"),
    *("ranks", "rail", "round", "avg_busbw_gb_s", "peak_busbw_gb_s", "largest_size_bytes", "busbw_bytes_s"),
    *("filesystem", "read_bytes_s", "write_bytes_s", "read_iops", "write_iops"),
    *("devices", "compile_s", "training_s", "mae", "mse", "r2", "problem"),
)

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(report: BenchmarkReport) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(COLUMNS)
    for run in report.runs:
        cells = {**run_as_json(run), "hosts": " ".join(run.hosts), "simulated": str(report.simulated).lower()}
        writer.writerow(_as_text(cells.get(column)) for column in COLUMNS)
    return output.getvalue()


def _as_text(cell: object) -> object:
    """Quote text that starts like a formula, because a spreadsheet would run it."""
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\0", "").encode(errors="replace").decode()
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
