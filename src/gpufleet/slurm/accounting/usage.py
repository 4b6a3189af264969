"""Read who uses the cluster, and with which account, QOS and size of job. These functions run on the controller."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gpufleet.slurm.command import number_in, run_slurm, tres_in
from gpufleet.slurm.setup.daemon_status import uid_of
from gpufleet.slurm.times import minutes_of

RECENT_DAYS = 30

_TIMEOUT_S = 120
# The account goes last: while nothing is enforced, it is the user's own text.
_FORMAT = "JobArrayID:|,State:|,UserName:|,QOS:|,TimeLimit:|,tres-alloc:|,Account:|"
_JOB = re.compile(r"^([0-9][^|\s]*)\|([A-Z_]+)\|([^|\n]+)\|([^|\n]*)\|([^|\n]*)\|([^|\n]*)\|(.*?)\|?$", re.MULTILINE)


@dataclass(frozen=True)
class AccountedJob:
    id: str
    is_waiting: bool
    user: str
    account: str  # empty if the user had none
    qos: str
    minutes: float
    gpus: int


def read_jobs() -> list[AccountedJob]:
    return parse_jobs(run_slurm("squeue", "--all", "--noheader", f"--Format={_FORMAT}", timeout_s=_TIMEOUT_S))


def parse_jobs(text: str) -> list[AccountedJob]:
    jobs = []
    for job, state, user, qos, limit, resources, account in _JOB.findall(text.replace("(null)", "")):
        if state != "COMPLETING":
            minutes, gpus = minutes_of(limit), number_in(tres_in(resources).get("gres/gpu", ""))
            jobs.append(AccountedJob(job, state == "PENDING", user.lower(), account.lower(), qos, minutes, gpus))
    return jobs


def read_recent_use() -> set[tuple[str, str]]:
    """(user, account) of the recent jobs of users who still exist."""
    selection = ("--allusers", "--allocations", f"--starttime=now-{RECENT_DAYS}days")
    table = run_slurm("sacct", *selection, "--noheader", "--parsable2", "--format=User,Account", timeout_s=_TIMEOUT_S)
    rows = (row.partition("|") for row in set(table.splitlines()))
    return {(user.lower(), account) for user, _, account in rows if uid_of(user) is not None}
