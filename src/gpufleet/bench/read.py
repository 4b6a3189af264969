"""Read a campaign's runs, and check that each run did what its job asked for."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpufleet.bench.parse import parse
from gpufleet.bench.parse.nccl_run import NOT_MPI
from gpufleet.bench.parse.nccl_text import NOT_STARTED, START_ERROR
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import LAUNCHER, NCCL, CampaignJob, RunOutcome, ToolRun
from gpufleet.bench.tuning import in_effect
from gpufleet.common.hostlist import fold
from gpufleet.common.inputs import read_lines
from gpufleet.errors import UserError

_SHELL_COULD_NOT_START = (126, 127)
_OUR_MESSAGE = "gpufleet: "  # starts a job script's message about a missing program or module
_NO_ROUTES = "NCCL did not log its network, so sockets and GPUDirect were not checked: do not set NCCL_DEBUG"


def read_results(folder: Path, manifest: Manifest) -> list[ToolRun]:
    return [run for job in manifest.jobs for run in read_job(folder, job, manifest.nodes)]


def read_job(folder: Path, job: CampaignJob, nodes: Mapping[str, str]) -> list[ToolRun]:
    """Return at least one run, even if the job left no output."""
    path = folder / job.file
    try:
        parsed = parse(read_lines(path), job.file) if path.exists() else []
        found = [replace(run, tool=job.tool) for run in parsed if run.tool in (job.tool, LAUNCHER)]
        found = found or [_without_output(job, _last_lines(path))]
    except UserError as error:
        found = [ToolRun(job.file, job.tool, job.test, RunOutcome.INVALID, str(error))]
    if job.tool == NCCL:
        found = [_one_collective(list(map(_node_errors_as_failures, found)), job)]
    explained = any(run.outcome is RunOutcome.FAIL for run in found)
    hardware = " + ".join(sorted({nodes.get(host, "") for host in job.hosts}))
    return [_with_job_details(_with_exit_status(run, job, explained), job, hardware) for run in found]


def _last_lines(path: Path) -> tuple[str, ...]:
    lines = read_lines(path) if path.exists() else ()
    return tuple(deque((line.strip()[:300] for line in lines if line.strip()), maxlen=8))


def _without_output(job: CampaignJob, last_lines: tuple[str, ...]) -> ToolRun:
    """A missing program makes the run invalid, because it says nothing about the hardware."""
    run = partial(ToolRun, job.file, job.tool, job.test)
    missing = tuple(filter(START_ERROR.search, last_lines))
    if missing or job.exit_code in _SHELL_COULD_NOT_START:
        causes = [line.removeprefix(_OUR_MESSAGE) for line in last_lines if line.startswith(_OUR_MESSAGE)]
        problem = causes[-1] if causes else NOT_STARTED
        return run(RunOutcome.INVALID, problem, evidence=(missing or last_lines)[-3:])
    return run(RunOutcome.INCOMPLETE, "it printed no result", evidence=last_lines[-3:])


def _node_errors_as_failures(run: ToolRun) -> ToolRun:
    """A campaign launches every node in the same way. So count this as a failure, which the peers' runs explain."""
    return replace(run, outcome=RunOutcome.FAIL, mistake=None) if run.mistake and run.mistake.may_be_node else run


def _one_collective(found: list[ToolRun], job: CampaignJob) -> ToolRun:
    """Merge a job's runs into one. Errors before the header or after the footer are parsed as separate runs."""
    run = max(found, key=lambda run: (run.wrong_values, len(run.points), run.ranks))
    if run.wrong_values:
        return run
    if run.outcome is not RunOutcome.PASS and (mistaken := next((each for each in found if each.mistake), None)):
        return mistaken
    mismatch = NOT_MPI if sum(1 for run in found if run.hosts) > 1 else _mismatch(run, job)
    if mismatch:
        return replace(run, outcome=RunOutcome.INVALID, problem=mismatch)
    failed = next((other for other in found if other.outcome is RunOutcome.FAIL), None)
    if failed and run.outcome is not RunOutcome.INVALID:
        return replace(run, outcome=RunOutcome.FAIL, problem=failed.problem, evidence=failed.evidence)
    return run


def _mismatch(run: ToolRun, job: CampaignJob) -> str:
    if run.test not in (None, job.test):
        return f"it ran {run.test}, not {job.test}"
    if run.outcome is not RunOutcome.PASS and not run.points:  # its list of ranks may be cut short
        return ""
    if len(run.hosts) == 1 < len(job.hosts):
        return NOT_MPI
    if set(map(_short, run.hosts)) != set(map(_short, job.hosts)):
        return f"it ran on {fold(run.hosts) or 'unnamed hosts'}, not on {fold(job.hosts)}"
    return f"it ran with {run.ranks} ranks, not {job.ranks}" if job.ranks not in (0, run.ranks) else ""


def _short(host: str) -> str:
    return host.partition(".")[0].lower()


def _with_exit_status(run: ToolRun, job: CampaignJob, explained: bool) -> ToolRun:
    if run.outcome is RunOutcome.INVALID or run.wrong_values:
        return run
    if job.timed_out:
        return replace(run, outcome=RunOutcome.FAIL, problem="hung until its time limit")
    if job.exit_code and not explained:
        return replace(run, outcome=RunOutcome.FAIL, problem=f"exited with {job.exit_code}")
    return run


def _with_job_details(run: ToolRun, job: CampaignJob, hardware: str) -> ToolRun:
    notes = [*run.notes, job.note] if job.note else [*run.notes]
    if job.settings and len(job.hosts) == 2 and run.outcome is RunOutcome.PASS and not run.routes:
        notes.append(_NO_ROUTES)
    by_short_name = {_short(host): host for host in job.hosts}
    return replace(
        run,
        test=job.test if job.tool == NCCL else run.test or job.test,
        notes=tuple(notes),
        settings=in_effect(job.settings, job.rail),
        logged_settings=in_effect(run.settings, job.rail) if job.settings else (),  # 0.1.0's baselines have no settings
        routes=tuple(route._replace(host=by_short_name.get(_short(route.host), route.host)) for route in run.routes),
        hosts=job.hosts,
        hardware=hardware,
        round=job.round,
        by_campaign=True,
        ranks=job.ranks or run.ranks,
        rail=job.rail,
        filesystem=job.filesystem,
        together=job.together,
        shared=job.shared,
    )
