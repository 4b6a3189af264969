"""Unpack a campaign's results on the admin's machine, and write its reports beside them."""

from __future__ import annotations

import base64
import io
import json
import tarfile
from pathlib import Path

from gpufleet.admin.report.csv_file import as_csv
from gpufleet.admin.report.page import as_html
from gpufleet.bench.judge import judge_results
from gpufleet.bench.show.document import as_json
from gpufleet.bench.verdicts import BenchmarkReport
from gpufleet.common.files import explained, write_atomically


def unpack(archive: str, folder: Path, original: str) -> BenchmarkReport:
    advice = f"Set benchmark_results_dir. The results are safe in {original} on the controller."
    with explained(f"{folder}: cannot be written", advice):
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(archive))) as files:
            for member in files:
                path, content = folder / member.name, files.extractfile(member)
                if content and path.resolve().is_relative_to(folder.resolve()):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content.read())
        report = judge_results(folder)
        write_atomically(folder / "report.html", as_html(report))
        write_atomically(folder / "report.csv", as_csv(report))
        write_atomically(folder / "report.json", json.dumps(as_json(report), indent=1) + "\n")
    return report
