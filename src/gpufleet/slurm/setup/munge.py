"""Read, install and rotate the munge key on a host."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.setup.harm import Job
from gpufleet.slurm.setup.host import Changes, is_active
from gpufleet.slurm.setup.survey import KEY_FILE, queued_jobs, runs_jobs


def read_key(request: Mapping[str, Any]) -> str:
    return base64.b64encode(KEY_FILE.read_bytes()).decode()


def install_key(request: Mapping[str, Any]) -> dict[str, Any]:
    """`started` in the result means that munge was down or on another key, so that the host was cut off."""
    changes = Changes(request)
    key = base64.b64decode(request["key"])
    changes.folder(KEY_FILE.parent, 0o700, "munge")
    if KEY_FILE.exists() and KEY_FILE.read_bytes() != key:
        if runs_jobs():
            raise UserError("This host runs jobs under another munge key. Run again when they have ended.")
        changes.write(KEY_FILE.with_suffix(".key.previous"), KEY_FILE.read_bytes(), 0o400)
    # Stopping first means that an interrupted run never leaves munged on a key that the file no longer holds.
    if not KEY_FILE.exists() or KEY_FILE.read_bytes() != key:
        changes.run("systemctl", "stop", "munge")
    must_start = changes.write(KEY_FILE, key, 0o400, "munge") or not is_active("munge")
    if must_start:
        changes.run("systemctl", "start", "munge")
    changes.enable("munge")
    return changes.result(started=must_start)


def pause_scheduling(request: Mapping[str, Any]) -> dict[str, Any]:
    """Stop slurmctld if no job runs, so that none starts while the hosts have different keys."""
    jobs = queued_jobs()
    if jobs is None:
        raise UserError("slurmctld does not answer, so jobs may be running. Start it with playbooks/slurm.yml.")
    if running := [job.id for job in map(Job.from_squeue, jobs) if job.nodes]:
        raise UserError(
            f"A new munge key would cut off the running jobs ({len(running)}, such as {running[0]}). "
            "Reserve the cluster for maintenance, and run again when they have ended."
        )
    changes = Changes(request)
    changes.run("systemctl", "stop", "slurmctld")
    return changes.result()
