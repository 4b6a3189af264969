"""Requeue a job, and change how it waits. Nothing here holds a job, so nothing can leave one held."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm import running_config
from gpufleet.slurm.command import run_slurm
from gpufleet.slurm.running import Job

FRONT_PRIORITY = 4_294_967_000  # priority/basic counts down from 4,294,901,760
_MENDED_IN = ((23, 11, 11), (24, 5, 6), (24, 11, 1))


def requeue(job: Job) -> None:
    """Without Incomplete, Slurm would also revive a job that has been cancelled since it was read."""
    name = str(job.leader or job.id)
    if job.state != "FAILED":
        run_slurm("scontrol", "requeue", "Incomplete", name)
    elif _field(job, "%T") == "FAILED":  # its owner may have requeued and cancelled it
        run_slurm("scontrol", "requeue", name)


def start_now(job: Job) -> None:
    """Slurm makes a requeued job wait for two minutes. This has no effect until the job is PENDING."""
    _update(job, "StartTime=now")


def read_excluded(job: Job) -> list[str]:
    """squeue of Slurm 22.05 has this field only in --format, so `read_jobs` cannot give it."""
    nodes = _field(job, "%x")
    return expand(nodes) if nodes else []


def set_excluded(job: Job, nodes: Iterable[str]) -> None:
    """It replaces the job's --exclude. Slurm refuses it once the job runs."""
    _update(job, f"ExcNodeList={fold(nodes)}")


def set_required(job: Job, nodes: Iterable[str]) -> None:
    """It replaces the job's --nodelist. The job still gets as many nodes as before."""
    _update(job, f"ReqNodeList={fold(nodes)}")


def set_reservation(job: Job, name: str) -> None:
    """An empty name takes the job out of its reservation, also while it runs."""
    _update(job, f"Reservation={name}")


def set_output(job: Job, path: str) -> None:
    _update(job, f"StdOut={path}")


def move_to_front(job: Job) -> None:
    """Slurm refuses it for a job that is held."""
    _update(job, f"Priority={FRONT_PRIORITY}")


def reset_priority(job: Job) -> None:
    """Only a release makes Slurm compute the priority again. It would also end a hold, so look first."""
    if _field(job, "%Q") == str(FRONT_PRIORITY):
        run_slurm("scontrol", "release", job.id)


def set_nodes_down(names: Iterable[str], reason: str) -> None:
    """Slurm stops waiting for their processes to exit. It ends or requeues all their jobs, and keeps a drain."""
    run_slurm("scontrol", "update", f"NodeName={fold(names)}", "State=DOWN", f"Reason={reason}")


def may_set_down_after_requeue() -> bool:
    """If the last COMPLETING node of a requeued job goes down, an older Slurm keeps the first run's GPUs in the job.

    The next run then fails, and the GPUs of its healthy nodes stay allocated until slurmctld restarts.
    """
    version = tuple(map(int, re.findall("[0-9]+", running_config.setting("SLURM_VERSION"))[:3]))
    return version >= _MENDED_IN[-1] or any(version[:2] == each[:2] and version >= each for each in _MENDED_IN)


def _update(job: Job, change: str) -> None:
    """The id, and not the number: that may stand for a whole array or heterogeneous job."""
    run_slurm("scontrol", "update", f"JobId={job.id}", change)


def _field(job: Job, field: str) -> str:
    argv = ["squeue", "--all", "--noheader", "--states=all", f"--jobs={job.id}", f"--format=%A {field}"]
    lines = run_slurm(*argv).splitlines()
    return dict(line.partition(" ")[::2] for line in lines).get(str(job.number), "").strip()
