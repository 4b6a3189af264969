"""Read every job that slurmctld knows, also those that have ended in the last minutes, with one call."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.common.hostlist import expand
from gpufleet.slurm.command import number_in, run_slurm

_FIELDS = (
    *("JobID", "JobArrayID", "HetJobID", "HetJobOffset", "UserID", "UserName", "State", "Reason", "Comment", "Name"),
    *("NodeList", "BatchHost", "BatchFlag", "Requeue", "RestartCnt", "SubmitTime", "StartTime", "EndTime"),
    *("exit_code", "PriorityLong", "Partition", "Reservation", "ExcNodes", "ReqNodes"),
)
_NOT_OVER = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED")  # their EndTime is an estimate
_NOTHING = ("(null)", "N/A", "n/a")


@dataclass(frozen=True)
class Job:
    """A task of an array and a component of a heterogeneous job are each a job."""

    id: str  # like 12, 12_3 in an array, or 12+1 in a heterogeneous job
    number: int  # $SLURM_JOB_ID
    uid: int
    user: str
    state: str = "RUNNING"  # COMPLETING hides the state that it will have
    comment: str = ""
    nodes: str = ""  # folded; while it is COMPLETING, only those that have not finished
    started_at: int = 0  # 0 while it is pending
    batch_host: str = ""
    restarts: int = 0
    name: str = ""
    reason: str = ""
    submitted_at: int = 0  # a requeue sets it anew
    ended_at: int = 0
    exit_status: int = 0  # as wait(2) gives it
    is_batch: bool = True
    may_requeue: bool = True
    leader: int = 0  # the number of a heterogeneous job's first component
    priority: int = 1  # 0 while it is held
    partition: str = ""
    reservation: str = ""
    excluded: str = ""  # --exclude
    required: str = ""  # --nodelist

    @property
    def hosts(self) -> list[str]:
        return expand(self.nodes) if self.nodes else []


def read_jobs() -> list[Job]:
    """The pending tasks of an array count as one job."""
    mark = f"<{secrets.token_hex(8)}>"  # no name or comment contains it
    layout = ",".join(f"{field}:0{mark}" for field in _FIELDS)
    argv = ["squeue", "--all", "--noheader", "--states=all", f"--Format={layout}"]
    return parse_jobs(run_slurm(*argv, env={"SLURM_TIME_FORMAT": "%s"}), mark)


def parse_jobs(text: str, mark: str) -> list[Job]:
    cells = iter("" if cell in _NOTHING else cell for cell in text.split(mark))
    return [_job(dict(zip(_FIELDS, row))) for row in zip(*[cells] * len(_FIELDS))]


def _job(row: Mapping[str, str]) -> Job:
    leader = number_in(row["HetJobID"])
    return Job(
        id=f"{leader}+{row['HetJobOffset']}" if leader else row["JobArrayID"],
        number=int(row["JobID"]),
        uid=int(row["UserID"]),
        user=row["UserName"],
        state=row["State"],
        comment=row["Comment"],
        nodes=row["NodeList"],
        started_at=0 if row["State"] == "PENDING" else number_in(row["StartTime"]),
        batch_host=row["BatchHost"],
        restarts=number_in(row["RestartCnt"]),
        name=row["Name"],
        reason=row["Reason"],
        submitted_at=number_in(row["SubmitTime"]),
        ended_at=0 if row["State"] in _NOT_OVER else number_in(row["EndTime"]),
        exit_status=number_in(row["exit_code"]),
        is_batch=row["BatchFlag"] != "0",
        may_requeue=row["Requeue"] != "0",
        leader=leader,
        priority=number_in(row["PriorityLong"]),
        partition=row["Partition"],
        reservation=row["Reservation"],
        excluded=row["ExcNodes"],
        required=row["ReqNodes"],
    )
