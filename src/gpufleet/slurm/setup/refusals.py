"""Whether a run may go ahead, decided from the surveys before any host is changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gpufleet.hostlist import fold
from gpufleet.slurm.setup.conf import Files, parse
from gpufleet.slurm.setup.plan import Job, harm_to_jobs, needs_every_host, overstated_nodes, saves_power


@dataclass(frozen=True)
class Run:
    controller: str
    surveys: Mapping[str, Mapping[str, Any]]  # by host; the controller's is from survey_controller
    limited: bool = False
    replace_foreign_files: bool = False
    allow_job_loss: bool = False


def refusals(run: Run, files: Files) -> Iterator[str]:
    controller = run.surveys[run.controller]
    old, new = parse(controller["files"].get("slurm.conf", "")), parse(files["slurm.conf"])
    if run.limited:
        yield from (f"{reason} Run without --limit." for reason in needs_every_host(old, new))
    foreign = {host: survey["foreign_files"] for host, survey in run.surveys.items() if survey["foreign_files"]}
    if foreign and not run.replace_foreign_files:
        names = ", ".join(sorted({name for names in foreign.values() for name in names}))
        yield (
            f"{fold(foreign)}: gpufleet did not write {names} in /etc/slurm. See what would change with "
            "-e slurm_replace_foreign_config=true --check --diff, then run without --check. A backup is kept."
        )
    nodes_in_use = [host for host, survey in run.surveys.items() if survey["runs_slurmd"]]
    if nodes_in_use and not (controller["has_state"] or run.allow_job_loss):
        yield (
            f"{run.controller} has none of slurmctld's state, so as the controller of {fold(nodes_in_use)} it would "
            "end their jobs and forget the queue and every drain. Correct the group slurm_controller, bring back "
            "slurm.conf and the StateSaveLocation there, or accept the loss with -e slurm_allow_job_loss=true."
        )
    if old.settings and not run.allow_job_loss:
        jobs = None if controller["jobs"] is None else [Job.from_squeue(line) for line in controller["jobs"]]
        for reason in harm_to_jobs(old, new, jobs):
            yield f"{reason} Drain and wait, or accept the loss with -e slurm_allow_job_loss=true."
    if saves_power(old) and not saves_power(new) and (asleep := fold(controller["asleep"])):
        yield (
            f"Without power saving, nothing could switch {asleep} on again. "
            f"Run `scontrol update NodeName={asleep} State=POWER_UP` and wait for that."
        )
    yield from overstated_nodes(old, new, run.surveys)
