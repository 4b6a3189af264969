"""Make the accounts match the inventory, unless that would stop users. This runs on the controller."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import blocked_users, dbd_conf, enforcement, sacctmgr
from gpufleet.slurm.accounting.accounts import (
    NAME,
    NORMAL,
    ROOT,
    UNLISTED,
    AccountData,
    after_sync,
    from_inventory,
    unlisted_memberships,
)
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRestore
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup.conf_files import installed_files

_ROOTS_QOS = "gpufleet"


def objections_to_enforcing(request: dict[str, Any]) -> list[str]:
    """Changes nothing. It runs before a running cluster gets a slurm.conf that enforces more."""
    try:
        sync = _Sync(request, request["has_database"])
        return sync.ended_by_budgets() + ([] if request["allow_stopping_users"] else sync.stopped())
    except SlurmError as error:
        if request["allow_stopping_users"]:
            return []
        return [
            f"Limits would begin to apply, and Slurm cannot say whom they would stop: {error}\n"
            "Start slurmctld and slurmdbd, or continue anyway with -e slurm_allow_stopping_users=true."
        ]


def synchronise(request: dict[str, Any]) -> dict[str, Any]:
    if restore := UnfinishedRestore.load():  # under --tags accounts, no earlier task has checked this
        raise UserError(restore.advice)
    changes = Changes(request)
    sync = _Sync(request, has_database=not changes.check_mode or dbd_conf.path().exists())
    may_stop_users = sync.commands and sync.before.checks and not request["allow_stopping_users"]
    if may_stop_users and (stopped := sync.stopped()):
        raise UserError("\n".join(["Refused. The accounts were left as they were.", *stopped]))
    sacctmgr.apply(sync.commands, changes)
    remarks = list(blocked_users.without_account(sync.after.data, sync.people)) if sync.after.checks else []
    return changes.result(remarks=remarks)


class _Sync:
    """Compares the database and the installed slurm.conf with the inventory and request["enforcement"], if given."""

    def __init__(self, request: Mapping[str, Any], has_database: bool) -> None:
        listed, prune = from_inventory(request["qos"], request["tree"], request["user_defaults"]), request["prune"]
        installed = parse(installed_files().get("slurm.conf", "")).settings.get(enforcement.KEY)
        checks = enforcement.checks_of(request.get("enforcement", installed))
        advice = "Run playbooks/slurm.yml once without --tags, with the limits in the inventory."
        enforcement.refuse_unenforced_limits(listed, checks, "slurm.conf does not enforce limits yet", advice)
        self._has_database, self._closes = has_database, "limits" in checks and not prune
        present = sacctmgr.read(request["cluster"]) if has_database else AccountData()
        self.before = blocked_users.Rules(present, enforcement.checks_of(installed))
        # Only where nothing is enforced can somebody without an account have run jobs.
        recent = set() if self.before.checks else {user for user, _ in self._recent_use}
        self.people = set(filter(NAME.fullmatch, {*map(str.lower, request["users"]), *recent}))
        self._wanted = _with_additions(listed, present, self.people, checks, prune=prune)
        self.commands = sacctmgr.plan(present, self._wanted, request["cluster"], prune=prune, close=self._closes)
        self.after = blocked_users.Rules(after_sync(present, self._wanted, prune=prune), checks)

    @cached_property
    def _recent_use(self) -> set[tuple[str, str]]:
        return blocked_users.read_recent_use() if self._has_database else set()

    @cached_property
    def _jobs(self) -> list[blocked_users.AccountedJob]:
        return blocked_users.read_jobs()

    def ended_by_budgets(self) -> list[str]:
        return list(blocked_users.jobs_ended_by_budgets(self.before, self.after, self._jobs))

    def stopped(self) -> list[str]:
        lines = [] if self.before.checks else list(blocked_users.without_account(self.after.data, self.people))
        if self._closes and unlisted_memberships(self.before.data, self._wanted):
            lines += blocked_users.closed_while_in_use(self.before.data, self._wanted, self._recent_use)
        lines += blocked_users.stopped_jobs(self.before, self.after, self._jobs)
        return ["The accounts and limits would stop these users:", *lines, blocked_users.ADVICE] if lines else []


def _with_additions(
    listed: AccountData, present: AccountData, people: Iterable[str], checks: enforcement.Checks, *, prune: bool
) -> AccountData:
    """Add the account and the QOS that a cluster needs besides those in the inventory."""
    wanted, after = deepcopy(listed), after_sync(present, listed, prune=prune)
    normal, roots_default = after.qos[NORMAL], after.members[ROOT, ROOT].get("default_qos") or NORMAL
    is_limited = roots_default == NORMAL and any(value for key, value in normal.items() if key.startswith("max_"))
    if is_limited or roots_default == _ROOTS_QOS:
        # Limits apply to root too, whose benchmarks take every GPU of many nodes.
        wanted.qos.setdefault(_ROOTS_QOS, {"priority": normal.get("priority", "0")})
        wanted.members[ROOT, ROOT] = {"qos": f"{_ROOTS_QOS},{NORMAL}", "default_qos": _ROOTS_QOS}
    if not checks and (listed.accounts or not prune):
        # With PrivateData=jobs, sacct shows no jobs to a user without an account, not even their own.
        for user in sorted(set(people) - after.users - {ROOT}):
            wanted.accounts.setdefault(UNLISTED, {})
            wanted.members[user, UNLISTED] = {}
    return wanted
