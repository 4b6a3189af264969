"""Read who uses the cluster, and find whose jobs could not run after a change of the accounts or their enforcement."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from gpufleet.slurm.accounting.accounts import (
    BUDGETS,
    ROOT,
    UNLISTED,
    AccountData,
    Values,
    allowed_qos,
    is_closed,
    unlisted_memberships,
)
from gpufleet.slurm.accounting.enforcement import Checks
from gpufleet.slurm.command import number_in, run_slurm, tres_in
from gpufleet.slurm.conf.values import minutes_of
from gpufleet.slurm.setup.daemon_status import uid_of

ADVICE = (
    "Correct slurm_accounts_tree or the limits, or wait for those jobs. "
    "If this is what you want, run once with -e slurm_allow_stopping_users=true. Running jobs go on."
)
RECENT_DAYS = 30

_JOBS_NAMED = 10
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


@dataclass(frozen=True)
class Rules:
    data: AccountData
    checks: Checks

    def obstacle(self, job: AccountedJob) -> str:
        """Why Slurm would never start the job. Empty if it can start, at least after its user's other jobs."""
        if not self.checks:
            return ""
        account = job.account or self.data.default_accounts.get(job.user, "")
        if (job.user, account) not in self.data.memberships:
            return f"not in the account {account}" if job.user in self.data.users else "no account"
        line = self.data.line_of(job.user, account)
        if "qos" in self.checks and job.qos and job.user != ROOT and job.qos not in allowed_qos(line):
            return f"was not given the QOS {job.qos}"
        return _exceeded(job, self.data.qos.get(job.qos, {}), line) if "limits" in self.checks else ""


def _exceeded(job: AccountedJob, qos: Values, line: Sequence[Values]) -> str:
    limits = [(key, qos.get(key)) for key in ("max_gpus", "max_gpus_per_job", "max_gpus_per_user")]
    if not qos.get("max_gpus"):  # which Slurm takes in place of the accounts'
        limits += [("max_gpus", values.get("max_gpus")) for values in line]
    for key, limit in limits:
        if limit and limit.isdecimal() and job.gpus > int(limit):
            return f"more GPUs than {key} ({limit})"
    if job.minutes > minutes_of(qos.get("max_hours", "")):
        return f"a time limit above max_hours of the QOS {job.qos}"
    return ""


def stopped_jobs(before: Rules, after: Rules, jobs: Sequence[AccountedJob]) -> Iterator[str]:
    """When enforcement begins, a running job counts too: it could not start again after a node's failure."""
    stopped = defaultdict(list)
    for job in jobs:
        counts = job.is_waiting or after.checks > before.checks
        if counts and (obstacle := after.obstacle(job)) and not before.obstacle(job):
            stopped[job.user, obstacle].append(f"{job.id} ({'waiting' if job.is_waiting else 'running'})")
    for (user, obstacle), ids in sorted(stopped.items()):
        more = f" and {len(ids) - _JOBS_NAMED} more" if len(ids) > _JOBS_NAMED else ""
        yield f"{user}: {obstacle}: job {', '.join(ids[:_JOBS_NAMED])}{more}"


def without_account(data: AccountData, people: Collection[str]) -> Iterator[str]:
    if users := sorted(set(people) - data.users - {ROOT}):
        yield f"{', '.join(users)}: no account, so Slurm refuses their jobs"


def closed_while_in_use(present: AccountData, wanted: AccountData, used: Collection[tuple[str, str]]) -> Iterator[str]:
    """A user who gets a new account in the same run has been moved on purpose."""
    open_now = {member for member, values in present.members.items() if not is_closed(values)}
    moved = {user for user, _ in wanted.members.keys() - open_now}
    for user, account in unlisted_memberships(present, wanted):
        if (user, account) in used and user not in moved and account != UNLISTED:
            yield f"{user}: used the account {account} in the last {RECENT_DAYS} days, but is not listed in it"


def jobs_ended_by_budgets(before: Rules, after: Rules, jobs: Sequence[AccountedJob]) -> Iterator[str]:
    """Only a budget of time ends a running job. The inventory has none, but sacctmgr may have set one."""
    data = after.data
    holders = [*data.qos.items(), *data.accounts.items(), *((u, v) for (u, _), v in data.members.items())]
    budgets = [f"{key} of {name}" for name, values in holders for key in BUDGETS if values.get(key)]
    begins = "limits" in after.checks - before.checks and "safe" not in after.checks
    if begins and budgets and any(not job.is_waiting for job in jobs):
        yield (
            f"{budgets[0]} would begin to apply, and Slurm ends running jobs for it. Wait until none runs, or put "
            "`AccountingStorageEnforce: associations,limits,qos,safe` into slurm_settings, which lets them finish."
        )
