"""What a new configuration needs of each daemon, and when it must be refused."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpufleet.hostlist import expand, fold
from gpufleet.slurm.conf.model import Conf, Files, parse
from gpufleet.slurm.times import minutes_of

# Slurm 22.05 reads these at start only. Later releases need fewer restarts, but a restart harms no job.
_START_ONLY_ENDINGS = ("type", "types", "plugin", "plugins", "port", "host", "dir", "user", "pidfile")
_START_ONLY = {"authinfo", "authaltparameters", "communicationparameters", "prologflags", "slurmdparameters"}
_CONTROLLER_START_ONLY = {
    "accountingstorageenforce",
    "accountingstoragehost",
    "accountingstorageport",
    "accountingstoragetres",
    "jobcomptype",
    "maxjobcount",
    "maxnodecount",
    "prioritytype",
    "schedulertype",
    "selecttypeparameters",
    "slurmctldparameters",
    "statesavelocation",
    "suspendprogram",
}
_NODE_LAYOUT = ("boards", "corespersocket", "cpus", "gres", "sockets", "socketsperboard", "threadspercore")
_NODE_RESERVES = ("corespeccount", "cpuspeclist", "memspeclimit")
_NODE_START_ONLY = (*_NODE_LAYOUT, *_NODE_RESERVES, "nodeaddr", "nodehostname", "port", "realmemory", "tmpdisk")

_LOSES_EVERY_JOB = ("ClusterName", "SelectType", "StateSaveLocation")
_LOSES_RUNNING_JOBS = ("AuthType", "CredType", "ProctrackType", "SlurmdSpoolDir", "SlurmUser", "SwitchType")
# Hosts that disagree on these cannot talk to each other.
_SAME_EVERYWHERE = (*_LOSES_EVERY_JOB, *_LOSES_RUNNING_JOBS, "SlurmctldHost", "SlurmctldPort", "SlurmdPort")
_SLURMS_DEFAULTS = {
    "authtype": "auth/munge",
    "credtype": "cred/munge",
    "slurmctldport": "6817",
    "slurmdport": "6818",
    "switchtype": "switch/none",
}


class Step(enum.IntEnum):
    NOTHING = 0
    RECONFIGURE = 1
    RESTART = 2


@dataclass(frozen=True)
class Job:
    id: str
    partitions: Sequence[str]
    nodes: Sequence[str]  # none while it waits
    minutes: float = 0

    @classmethod
    def from_squeue(cls, line: str) -> Job:
        """Reads the format %i|%P|%N|%l."""
        job, partitions, nodes, *limit = line.split("|")
        return cls(job, partitions.split(","), expand(nodes), *map(minutes_of, limit))


def step_between(old: Files, new: Files, daemon: str) -> Step:
    """The least that makes `daemon`, slurmctld or slurmd, take up the new files."""
    if old == new:
        return Step.NOTHING
    before, after = parse(old.get("slurm.conf", "")), parse(new["slurm.conf"])
    keys = {key for key in {*before.settings, *after.settings} if _differs(before, after, key)}
    if daemon == "slurmd":
        keys -= _CONTROLLER_START_ONLY
    read_at_start = ("gres.conf", "cgroup.conf") if daemon == "slurmd" else ("gres.conf",)
    restart = (
        any(key in _START_ONLY | _CONTROLLER_START_ONLY or key.endswith(_START_ONLY_ENDINGS) for key in keys)
        or any(old.get(name) != new.get(name) for name in read_at_start)
        or before.nodes.keys() != after.nodes.keys()
        or any(_redefined(before, after, node, _NODE_START_ONLY) for node in after.nodes)
    )
    return Step.RESTART if restart else Step.RECONFIGURE


def harm_to_jobs(old: Conf, new: Conf, jobs: Sequence[Job] | None) -> Iterator[str]:
    """Why the change would end jobs. `jobs` is None when slurmctld did not answer, so that any may exist."""
    if jobs is None:
        jobs = [Job("", list(old.partitions), list(old.nodes))]
    running = [job for job in jobs if job.nodes]
    for keys, victims in ((_LOSES_EVERY_JOB, jobs), (_LOSES_RUNNING_JOBS, running)):
        for key in keys:
            if victims and _differs(old, new, key):
                yield f"Changing {key} from {_value(old, key)} to {_value(new, key)} would end {_named(victims)}."
    if running and _runs_prolog_at_allocation(new) and not _runs_prolog_at_allocation(old):
        # slurmd would wait for a prolog that is sent only when a job starts, and then fail the step.
        yield (
            f"Turning on slurm_pam_adopt or PrologFlags could end {_named(running)}, "
            "where srun would fail on each node that has had no step yet."
        )
    busy = {node for job in running for node in job.nodes}
    removed = busy - new.nodes.keys()
    reshaped = {node for node in busy - removed if _redefined(old, new, node, _NODE_LAYOUT)}
    for change, nodes in (("Removing", removed), ("Changing the CPUs or GPUs of", reshaped)):
        if nodes:
            yield f"{change} {fold(nodes)} would end {_named(job for job in running if nodes.intersection(job.nodes))}."
    for partition in sorted({name for job in jobs for name in job.partitions} - new.partitions.keys()):
        victims = [job for job in jobs if partition in job.partitions]
        yield f"Removing the partition {partition} would end {_named(victims)}."


def stranded_jobs(old: Conf, new: Conf, jobs: Sequence[Job]) -> Iterator[str]:
    """A waiting job never starts if it asks for more than MaxTime. A running one keeps its limit."""

    def fits(job: Job, conf: Conf) -> bool:
        limits = (conf.partitions.get(name, {}).get("maxtime", "") for name in job.partitions)
        return any(job.minutes <= minutes_of(limit) for limit in limits)

    if stranded := [job for job in jobs if not job.nodes and fits(job, old) and not fits(job, new)]:
        yield f"The new MaxTime is below the time limit of the waiting {_named(stranded)}, which could never start."


def needs_every_host(old: Conf, new: Conf) -> Iterator[str]:
    """Why the change cannot go to some hosts only."""
    for verb, nodes in (("adds", new.nodes.keys() - old.nodes), ("removes", old.nodes.keys() - new.nodes)):
        if nodes:
            yield f"This run {verb} {fold(nodes)}, and every host must have the same list of nodes."
    if old.settings and saves_power(new) and not saves_power(old):
        yield "This run turns power saving on, and every node needs its health check for when it wakes."
    for key in _SAME_EVERYWHERE:
        if old.settings and _differs(old, new, key):
            yield f"This run changes {key}, which must be the same on every host."


def saves_power(conf: Conf) -> bool:
    return "suspendprogram" in conf.settings


def _runs_prolog_at_allocation(conf: Conf) -> bool:
    return bool({"alloc", "contain", "x11", "runinjob"}.intersection(_value(conf, "PrologFlags").lower().split(",")))


def _value(conf: Conf, key: str) -> str:
    return conf.settings.get(key.lower(), _SLURMS_DEFAULTS.get(key.lower(), "Slurm's default"))


def _differs(old: Conf, new: Conf, key: str) -> bool:
    return _value(old, key).rstrip("/") != _value(new, key).rstrip("/")


def _redefined(old: Conf, new: Conf, node: str, keys: Iterable[str]) -> bool:
    return any(old.nodes.get(node, {}).get(key) != new.nodes[node].get(key) for key in keys)


def _named(jobs: Iterable[Job]) -> str:
    ids = [job.id for job in jobs]
    if ids == [""]:
        return "any job that is there (slurmctld does not answer)"
    more = f" and {len(ids) - 5} more" if len(ids) > 5 else ""
    return f"job{'s' if len(ids) > 1 else ''} {', '.join(ids[:5])}{more}"
