"""For a version that is retiring or gone, report who still uses it and what the admin has left to do."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gpufleet.common import process
from gpufleet.modulefiles import render
from gpufleet.modulefiles.default_file import also_hidden
from gpufleet.modulefiles.model import LIVE, USAGE_DAYS, ModuleOutcome, Request, State
from gpufleet.modulefiles.permissions import NOBODY, user_name
from gpufleet.modulefiles.verification_cache import VerificationCache

_TIME_LIMIT_S = 60


def with_retirement_notes(
    outcome: ModuleOutcome,
    outcomes: Sequence[ModuleOutcome],
    folders: Mapping[str, Path],
    request: Request,
    cache: VerificationCache,
) -> ModuleOutcome:
    stamp = render.stamp_of(outcome.before) if outcome.state is not State.WRITTEN else None
    root = Path(stamp.root) if stamp else folders.get(outcome.version, Path(request.library_dir, outcome.module))
    outcome = outcome._replace(loaded_by=_loads(outcome.module), used_by=_jobs(outcome.module, root))
    if outcome.state is State.RETIRED and root.exists():
        return outcome._replace(detail=_advice_on_deleting(root, outcomes, cache))
    if outcome.state not in LIVE:
        return outcome
    state, day, _ = request.retirement_of(outcome.library, outcome.version)
    remark = f"{'hidden, ' if state == 'hidden' else ''}retiring until {day}" if day else state
    return outcome._replace(
        remark=remark, detail=" ".join([outcome.detail, *_warnings(outcome, outcomes, request)]).strip()
    )


def _warnings(outcome: ModuleOutcome, outcomes: Sequence[ModuleOutcome], request: Request) -> Iterator[str]:
    state, _, successor = request.retirement_of(outcome.library, outcome.version)
    offered = {each.version.removesuffix(".lua") for each in outcomes if each.state in (*LIVE, State.HAND_WRITTEN)}
    if successor and successor not in offered:
        yield f"The successor is {outcome.library}/{successor}, which is not published here."
    shown = [name for name in offered if request.retirement_of(outcome.library, name).state in ("", "retiring")]
    if state == "hidden" and (others := also_hidden(outcome.version, shown)):
        yield f"{outcome.version} stays in `module avail`, as Environment Modules would hide {others[0]} with it."


def _advice_on_deleting(root: Path, outcomes: Sequence[ModuleOutcome], cache: VerificationCache) -> str:
    place = root.resolve()
    for other in outcomes:
        if other.state in LIVE and cache.depends_on(other.module, place):
            return f"Keep {root}: {other.module} has its files there."
    is_beside = root.is_symlink() and place.parent == root.parent.resolve()
    return f"No job on this run's hosts uses it, so you can delete {root}{f' and {place}' if is_beside else ''}"


def _loads(module: str) -> dict[str, str]:
    """Return the day of each user's last load. The journal gets the uid from the kernel, so it cannot be forged."""
    matches = [f"SYSLOG_IDENTIFIER={render.LOG_TAG}", f"MESSAGE={module}"]
    command = ["journalctl", f"--since=-{USAGE_DAYS}d", "--output=json", "--output-fields=_UID", "--quiet", *matches]
    try:
        entries = map(json.loads, process.run(command, _TIME_LIMIT_S).stdout.splitlines())
    except process.ToolError:
        return {}
    seconds = {int(each.get("_UID", NOBODY)): int(each["__REALTIME_TIMESTAMP"]) // 10**6 for each in entries}
    seconds.pop(NOBODY, None)  # gpufleet's own verification
    return {user_name(uid): time.strftime("%Y-%m-%d", time.localtime(last)) for uid, last in seconds.items()}


def _jobs(module: str, root: Path) -> list[str]:
    """Return the jobs that have the module loaded, and any other process that has one of its libraries mapped."""
    files = f" {root.resolve()}/".encode(errors="surrogateescape")
    found = set()
    for folder, environment in process.proc_files("environ"):
        with suppress(OSError):  # the process has ended
            job = _value("SLURM_JOB_ID", environment)
            job = job or "".join(re.findall(r"/job_([0-9]+)", (folder / "cgroup").read_text())[:1])
            is_loaded = job and module in _value("LOADEDMODULES", environment).split(":")
            if is_loaded or files in (folder / "maps").read_bytes():
                what = f"job {job}" if job.isdecimal() else f"process {folder.name}"
                found.add(f"{what} of {user_name(folder.stat().st_uid)}")
    return sorted(found)


def _value(variable: str, environment: bytes) -> str:
    return os.fsdecode(environment).join("\0\0").partition(f"\0{variable}=")[2].partition("\0")[0]
