"""Collect the runs from the files and folders that the user names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from gpufleet.bench.parse import parse
from gpufleet.bench.parse.nccl_text import LAUNCHER_ERROR, START_ERROR
from gpufleet.bench.read import read_results
from gpufleet.bench.results import MANIFEST, Manifest, holds_results
from gpufleet.bench.runs import ToolRun
from gpufleet.bench.verdicts import CHECK
from gpufleet.common.files import explained
from gpufleet.common.hostlist import natural_key
from gpufleet.common.inputs import read_lines
from gpufleet.common.words import counted
from gpufleet.errors import UserError
from gpufleet.findings import Finding, Status

_STANDARD_INPUT = "-"
_OPENING_LINES = 50
_OUR_REPORTS = ("<!doctype html>", "file,tool,test,")  # our reports quote logs, so they must not be parsed


@dataclass
class Sources:
    runs: list[ToolRun] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # about files that gave no run
    campaign: Manifest | None = None


def gather(paths: Sequence[str]) -> Sources:
    """A file on the command line must hold a run. A folder may also hold other files."""
    sources = Sources()
    files, campaigns = _find(paths)
    if len(campaigns) > 1:
        raise UserError(
            f"Found {len(campaigns)} campaigns, and old results would hide new faults. Name one, like {campaigns[-1]}."
        )
    for folder in campaigns:
        sources.campaign = Manifest.load(folder)
        sources.runs += read_results(folder, sources.campaign)
    named, skipped = set(paths), []
    for file in files:
        try:
            runs = _read(file, must_hold_runs=file in named)
        except UserError as error:
            sources.findings.append(Finding(CHECK, Status.UNKNOWN, str(error)))
            continue
        sources.runs += runs
        skipped += [] if runs else [file]
    if skipped:
        summary = f"Ignored {counted(len(skipped), 'file')} with no output of nccl-tests or fio"
        sources.findings.append(Finding(CHECK, Status.OK, summary, evidence=tuple(skipped[:5])))
    if not (sources.runs or sources.campaign or sources.findings):
        raise UserError(f"{', '.join(paths)}: holds no files. Name the output of nccl-tests or fio.")
    return sources


def _find(paths: Sequence[str]) -> tuple[list[str], list[Path]]:
    """Return each file and campaign once, even if it is named or linked twice. A copy would count as a repeat."""
    files: dict[str, str] = {}
    campaigns: dict[str, Path] = {}
    for path in paths:
        if path != _STANDARD_INPUT and not os.path.exists(path):  # noqa: PTH110 (Path("") would be this folder)
            raise UserError(f"{path}: no such file or folder. Check the path.")
        for found in _walk(Path(path)) if Path(path).is_dir() else [path]:
            if found.endswith(MANIFEST) and Path(found).name == MANIFEST and holds_results(Path(found).parent):
                campaigns.setdefault(os.path.realpath(found), Path(found).parent)
            else:
                files.setdefault(os.path.realpath(found), found)
    return list(files.values()), list(campaigns.values())


def _walk(folder: Path) -> Iterator[str]:
    if holds_results(folder):
        yield str(folder / MANIFEST)
        return
    with explained(f"{folder}: cannot be listed", "Check its permissions."):
        entries = sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name))
    for entry in (entry for entry in entries if not entry.name.startswith(".")):
        path = folder / entry.name
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(path)
        elif path.is_file():
            yield str(path)


def _read(file: str, must_hold_runs: bool) -> list[ToolRun]:
    lines = read_lines(file)
    opening = list(islice(lines, _OPENING_LINES))
    if not any(line.strip() for line in opening) and len(opening) < _OPENING_LINES:
        raise UserError(f"{file}: is empty. Did the job start?")
    is_ours = opening[0].startswith(_OUR_REPORTS)
    if not is_ours and (runs := parse(chain(opening, lines), file)):
        return runs
    if not (is_ours or opening[0].startswith("{")):
        again = read_lines(file) if Path(file).is_file() else opening  # a pipe can be read only once
        if error := next(filter(_is_launch_error, again), None):
            raise UserError(f"{file}: no test ran, and the launcher said: {error.strip()[:200]}")
    if must_hold_runs:
        raise UserError(f"{file}: holds no output of nccl-tests or fio. For other logs, try `gpufleet explain`.")
    return []


def _is_launch_error(line: str) -> bool:
    is_quoted_or_binary = "| " in line or "\0" in line
    return not is_quoted_or_binary and bool(LAUNCHER_ERROR.search(line) or START_ERROR.search(line))
