"""Find the jobs that a new configuration would end, and the changes that every host must get in the same run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm.conf.meaning import SLURM_CONF, default_of, node_of, settings_of
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.conf.values import minutes_of
from gpufleet.slurm.setup.reload_rules import NODE_LAYOUT

_LOSES_EVERY_JOB = ("ClusterName", "SelectType", "StateSaveLocation")
_LOSES_RUNNING_JOBS = ("AuthType", "CredType", "ProctrackType", "SlurmdSpoolDir", "SlurmUser", "SwitchType")
# Hosts that disagree on these cannot talk to each other.
_SAME_EVERYWHERE = (*_LOSES_EVERY_JOB, *_LOSES_RUNNING_JOBS, "SlurmctldHost", "SlurmctldPort", "SlurmdPort")


@dataclass(frozen=True)
class ExistingJob:
    id: str
    partitions: Sequence[str]
    nodes: Sequence[str]  # none while it waits
    minutes: float = 0
    named_nodes: Sequence[str] = ()  # by --nodelist

    @classmethod
    def from_squeue(cls, line: str) -> ExistingJob:
        """Reads the format %i|%P|%N|%l|%n."""
        job, partitions, nodes, limit, named = line.split("|")
        return cls(job, partitions.split(","), expand(nodes), minutes_of(limit), expand(named))


def jobs_that_would_end(
    old: Conf, new: Conf, jobs: Sequence[ExistingJob] | None, release: Sequence[int]
) -> Iterator[str]:
    """Why the change would end jobs. `jobs` is None when slurmctld did not answer, so any job may exist."""
    if jobs is None:
        jobs = [ExistingJob("", list(old.partitions), list(old.nodes))]
    running = [job for job in jobs if job.nodes]
    for keys, affected in ((_LOSES_EVERY_JOB, jobs), (_LOSES_RUNNING_JOBS, running)):
        for key, before, after in _changed(old, new, keys, release) if affected else ():
            yield f"Changing {key} from {before} to {after} would end {_job_list(affected)}."
    if running and _runs_prolog_at_allocation(new) and not _runs_prolog_at_allocation(old):
        # slurmd would wait for a prolog that is sent only when a job starts, and then fail the step.
        yield (
            f"Turning on slurm_pam_adopt or PrologFlags could end {_job_list(running)}, "
            "where srun would fail on each node that has had no step yet."
        )
    busy = {node for job in running for node in job.nodes}
    if new.has_dynamic_nodes:
        busy &= old.nodes.keys() | new.nodes.keys()
    removed = busy - new.nodes.keys()
    reshaped = {node for node in busy - removed if _layout(old, node) != _layout(new, node)}
    for change, nodes in (("Removing", removed), ("Changing the CPUs or GPUs of", reshaped)):
        if nodes:
            affected = [job for job in running if nodes.intersection(job.nodes)]
            yield f"{change} {fold(nodes)} would end {_job_list(affected)}."
    gone = old.nodes.keys() - new.nodes.keys()
    if waiting := [job for job in jobs if not job.nodes and gone.intersection(job.named_nodes)]:
        wanted = gone.intersection(node for job in waiting for node in job.named_nodes)
        yield f"Removing {fold(wanted)} would end the waiting {_job_list(waiting)}, whose --nodelist names it."
    for partition in sorted({name for job in jobs for name in job.partitions} - new.partitions.keys()):
        affected = [job for job in jobs if partition in job.partitions]
        yield f"Removing the partition {partition} would end {_job_list(affected)}."


def jobs_that_could_not_start(old: Conf, new: Conf, jobs: Sequence[ExistingJob]) -> Iterator[str]:
    """A waiting job never starts if it asks for more than MaxTime. A running one keeps its limit."""

    def fits(job: ExistingJob, conf: Conf) -> bool:
        limits = (conf.partitions.get(name, {}).get("maxtime", "") for name in job.partitions)
        return any(job.minutes <= minutes_of(limit) for limit in limits)

    if stranded := [job for job in jobs if not job.nodes and fits(job, old) and not fits(job, new)]:
        yield f"The new MaxTime is below the time limit of the waiting {_job_list(stranded)}, which could never start."


def needs_every_host(old: Conf, new: Conf, release: Sequence[int]) -> Iterator[str]:
    """Why the change cannot go to some hosts only."""
    for verb, nodes in (("adds", new.nodes.keys() - old.nodes), ("removes", old.nodes.keys() - new.nodes)):
        if nodes:
            yield f"This run {verb} {fold(nodes)}, and every host must have the same list of nodes."
    if old.settings and saves_power(new) and not saves_power(old):
        yield "This run turns power saving on, and every node needs its health check for when it wakes."
    for key, *_ in _changed(old, new, _SAME_EVERYWHERE, release) if old.settings else ():
        yield f"This run changes {key}, which must be the same on every host."


def saves_power(conf: Conf) -> bool:
    return "suspendprogram" in conf.settings


def _runs_prolog_at_allocation(conf: Conf) -> bool:
    return bool({"alloc", "runinjob"}.intersection(settings_of(conf).get("prologflags", "").split(",")))


def _changed(old: Conf, new: Conf, keys: Iterable[str], release: Sequence[int]) -> Iterator[tuple[str, str, str]]:
    both = settings_of(old, release), settings_of(new, release)
    for key in keys:
        default = default_of(SLURM_CONF, key.lower(), release) or "Slurm's default"
        before, after = (settings.get(key.lower()) for settings in both)
        if before != after:
            yield key, before or default, after or default


def _layout(conf: Conf, node: str) -> list[str | None]:
    meaning = node_of(node, conf.nodes.get(node, {}))
    return [meaning.get(key) for key in NODE_LAYOUT]


def _job_list(jobs: Iterable[ExistingJob]) -> str:
    ids = [job.id for job in jobs]
    if ids == [""]:
        return "any job that is there (slurmctld does not answer)"
    more = f" and {len(ids) - 5} more" if len(ids) > 5 else ""
    return f"job{'s' if len(ids) > 1 else ''} {', '.join(ids[:5])}{more}"
