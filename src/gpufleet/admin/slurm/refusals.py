"""Decide from the hosts' surveys whether a run may continue, before any host is changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gpufleet.admin.slurm.job_safety import (
    ExistingJob,
    jobs_that_could_not_start,
    jobs_that_would_end,
    needs_every_host,
    saves_power,
)
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import Conf, parse
from gpufleet.slurm.conf.resources import resources_of
from gpufleet.slurm.setup.access import can_adopt

_UNITS = {"cpus": "CPUs", "memory_mb": "MB of memory", "gpus": "GPUs"}


@dataclass(frozen=True)
class PlannedRun:
    controller: str
    surveys: Mapping[str, Mapping[str, Any]]  # by the hosts' names in Slurm; the controller's is from survey_controller
    limited: bool = False
    replace_foreign_files: bool = False
    allow_job_loss: bool = False
    allow_stopping_users: bool = False
    rebuilds: bool = False  # the controller's state comes from a backup before slurmctld starts


def refusals(run: PlannedRun, new: Conf, uses_pam_adopt: bool) -> Iterator[str]:
    controller = run.surveys[run.controller]
    if advice := _unfinished(run):  # it can be the cause of every other reason
        yield f"{run.controller}: {advice}"
        return
    old, release = parse(controller["expanded_files"].get("slurm.conf", "")), controller["release"]
    if run.limited:
        yield from (f"{reason} Run without --limit." for reason in needs_every_host(old, new, release))
    if uses_pam_adopt:
        yield from _pam_adopt_cannot_work(old, new, run.limited)
    elif can_adopt(old) and not can_adopt(new):
        yield from _breaks_own_pam_adopt(run)
    if not run.replace_foreign_files:
        yield from foreign_files(run.surveys)
    yield from _missing_state(run)
    jobs = None if controller["jobs"] is None else [ExistingJob.from_squeue(line) for line in controller["jobs"]]
    for reason in () if run.allow_stopping_users else jobs_that_could_not_start(old, new, jobs or ()):
        yield (
            f"{reason} Wait, shorten it with `scontrol update JobId=ID TimeLimit=TIME`, "
            "or continue with -e slurm_allow_stopping_users=true."
        )
    if old.settings and not run.allow_job_loss:
        for reason in jobs_that_would_end(old, new, jobs, release):
            yield f"{reason} Drain and wait, or accept the loss with -e slurm_allow_job_loss=true."
    if saves_power(old) and not saves_power(new) and (asleep := fold(controller["asleep"])):
        yield (
            f"Without power saving, nothing could switch {asleep} on again. "
            f"Run `scontrol update NodeName={asleep} State=POWER_UP` and wait for that."
        )
    yield from _overstated_nodes(old, new, run)


def foreign_files(surveys: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    foreign = {host: survey["foreign_files"] for host, survey in surveys.items() if survey["foreign_files"]}
    if foreign:
        names = ", ".join(sorted({name for names in foreign.values() for name in names}))
        yield (
            f"{fold(foreign)}: gpufleet did not write {names}. --check shows what would change. To take over, run "
            "without --check and with -e slurm_replace_foreign_config=true. Each old file is kept beside the new one."
        )


def _unfinished(run: PlannedRun) -> str | None:
    controller = run.surveys[run.controller]
    if controller.get("unfinished_rebuild") and not run.rebuilds:
        return "A rebuild was cut off. Finish it first: ansible-playbook playbooks/rebuild-controller.yml"
    return controller.get("unfinished_restore")


def _missing_state(run: PlannedRun) -> Iterator[str]:
    controller = run.surveys[run.controller]
    nodes_in_use = [host for host, survey in run.surveys.items() if survey["runs_slurmd"]]
    if nodes_in_use and not (controller["has_state"] or run.allow_job_loss or run.rebuilds):
        yield (
            f"{run.controller} has none of slurmctld's state, so as the controller of {fold(nodes_in_use)} it would "
            "end their jobs and lose the queue and every drain. Correct the group slurm_controller, run "
            "playbooks/rebuild-controller.yml, or accept the loss with -e slurm_allow_job_loss=true."
        )


def _pam_adopt_cannot_work(old: Conf, new: Conf, limited: bool) -> Iterator[str]:
    if not can_adopt(new):
        yield (
            "PrologFlags in slurm_settings lacks Contain, so no user could ssh to the node of their job. "
            "Add it, or set slurm_pam_adopt to false."
        )
    elif limited and old.settings and not can_adopt(old):
        yield "This run turns slurm_pam_adopt on, which needs PrologFlags on every host. Run without --limit."


def _breaks_own_pam_adopt(run: PlannedRun) -> Iterator[str]:
    if hosts := [host for host, survey in run.surveys.items() if survey.get("has_own_pam_adopt")]:
        yield (
            f"{fold(hosts)}: /etc/pam.d has a pam_slurm_adopt that gpufleet did not put there. Without PrologFlags, "
            "no user could ssh to the node of their job. Put `PrologFlags: Contain` into slurm_settings."
        )


def _overstated_nodes(old: Conf, new: Conf, run: PlannedRun) -> Iterator[str]:
    """Slurm drains a node that has fewer CPUs, less memory or fewer GPUs than slurm.conf says.

    A node that already has too little, as after the loss of a DIMM, does not block the change.
    """
    nodes, working = defaultdict(list), run.surveys[run.controller].get("working", ())
    for node in sorted(run.surveys.keys() & new.nodes.keys()):
        claims, survey = _claims(old, node), run.surveys[node]
        fitted = node in working if claims is None else not _shortfalls(claims, survey)
        for shortfall in _shortfalls(_claims(new, node) or {}, survey) if fitted else ():
            nodes[shortfall].append(node)
    for shortfall, names in nodes.items():
        yield f"Slurm would drain {fold(names)}: {names[0]} {shortfall}. Correct the profile or slurm_node_settings."


def _claims(conf: Conf, node: str) -> dict[str, int] | None:
    """What the file says that the node has. None if its line is missing or invalid, as it may be in a site's file."""
    try:
        resources = resources_of(conf.nodes[node])
    except (KeyError, UserError):
        return None
    if "config_overrides" in conf.settings.get("slurmdparameters", "").lower():
        return {"gpus": resources.gpu_count}  # slurmd still needs their device files
    return {"cpus": resources.threads, "memory_mb": resources.memory_mb, "gpus": resources.gpu_count}


def _shortfalls(claims: Mapping[str, int], survey: Mapping[str, Any]) -> list[str]:
    return [
        f"has {survey[what]} {_UNITS[what]}, not {claim}"
        for what, claim in claims.items()
        if claim > survey.get(what, claim)
    ]
