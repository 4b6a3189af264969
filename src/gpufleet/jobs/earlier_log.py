"""Keep the log of a requeued job whose next run would overwrite it. Slurm cannot change a job's --open-mode."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpufleet.common import process
from gpufleet.jobs.log_files import paths_of
from gpufleet.jobs.script import Script
from gpufleet.slurm import requeue, runs
from gpufleet.slurm.running import Job

_TIMEOUT_S = 5
_RUN_SUFFIX = re.compile(r"\.run[0-9]+$")
# It succeeds again if it is repeated. A file of that name from an older job gets a number.
_RENAME = 'if test -f "$1"; then mv --backup=numbered --no-target-directory -- "$1" "$2"; else test -f "$2"; fi'


def keep_earlier_log(job: Job, batch_host: str) -> None:
    """The log of run N becomes LOG.runN. If this host does not have the file, the next run writes to a new one."""
    known = [run for run in runs.read_runs(job.id) if run.number == job.number]
    if not known:
        return
    run = replace(known[-1], nodes=batch_host)
    script = Script(runs.read_script(run), known[0].command)
    mode = script.option("--open-mode")
    if mode.lower().startswith("a") if mode else runs.appends_to_logs():
        return
    output, *others = paths_of(run, script, job.user)
    for path in others:
        _rename(path, job)
    if output.parent != Path("/dev") and (_RUN_SUFFIX.search(output.name) or not _rename(output, job)):
        requeue.set_output(job, f"{_RUN_SUFFIX.sub('', str(output))}.run{job.restarts + 1}")


def _rename(path: Path, job: Job) -> bool:
    """The owner chose the path, so only the owner's permissions are used. A hung mount costs only the timeout."""
    as_owner = ["setpriv", f"--reuid={job.uid}", f"--regid={job.gid}", "--init-groups", "--reset-env"]
    with suppress(process.ToolError):
        argv = [*as_owner, "sh", "-c", _RENAME, "sh", str(path), f"{path}.run{job.restarts}"]
        return process.run(argv, _TIMEOUT_S, cwd="/").exit_code == 0
    return False
