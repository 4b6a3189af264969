"""Describe accounts, their users and QOS, as the inventory wants them or as the database has them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpufleet.errors import UserError

ROOT = "root"
NORMAL = "normal"  # the QOS that every database has
UNLISTED = "unlisted"  # the account for users who have none in the inventory
NAME = re.compile(r"[a-z0-9_][a-z0-9_.@-]*")

Values = dict[str, str]  # by the inventory's key, written as sacctmgr prints them


@dataclass
class AccountData:
    qos: dict[str, Values] = field(default_factory=dict)
    accounts: dict[str, Values] = field(default_factory=dict)
    members: dict[tuple[str, str], Values] = field(default_factory=dict)  # by (user, account)
    default_accounts: dict[str, str] = field(default_factory=dict)
    partition_members: set[tuple[str, str]] = field(default_factory=set)  # for one partition, which only sacctmgr sets

    @property
    def memberships(self) -> set[tuple[str, str]]:
        return self.members.keys() | self.partition_members

    @property
    def users(self) -> set[str]:
        return {user for user, _ in self.memberships}

    def lineage(self, account: str) -> list[str]:
        """From the account up to root."""
        line = [account]
        while line[-1] != ROOT:
            line.append(self.accounts.get(line[-1], {}).get("parent") or ROOT)
            if line[-1] in line[:-1]:
                raise UserError(f"slurm_accounts_tree: the parents form a loop: {' -> '.join(line)}.")
        return line

    def line_of(self, user: str, account: str) -> list[Values]:
        """The member's own settings, then those of each account up to root."""
        return [self.members.get((user, account), {}), *(self.accounts.get(name, {}) for name in self.lineage(account))]

    def depth(self, account: str) -> int:
        return len(self.lineage(account))


def _count(value: Any) -> str:
    if not re.fullmatch(r"[0-9]{1,9}", str(value)):
        raise ValueError("a whole number")
    return str(int(value))


def _number(value: Any) -> float:
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", str(value)):
        raise ValueError("a number from 0 to 99999")
    return float(value)


def _hours(value: Any) -> str:
    hours, minutes = divmod(round(_number(value) * 60), 60)
    days, hours = divmod(hours, 24)
    return f"{days}-{hours:02}:{minutes:02}:00".removeprefix("0-")


def _name(value: Any) -> str:
    if not isinstance(value, str) or not NAME.fullmatch(value):
        raise ValueError("a name of lower-case letters, digits and _.@-")
    return value


def _user(value: Any) -> str:
    """Slurm keeps users' names in lower case, and matches them to logins whatever the case."""
    return _name(value.lower() if isinstance(value, str) else value)


def _names(value: Any) -> str:
    if not isinstance(value, list) or not value:
        raise ValueError("a list of names")
    return ",".join(sorted(set(map(_name, value))))


class Setting(NamedTuple):
    option: str  # sacctmgr's name for it
    as_text: Callable[[Any], str] = _count
    unset: str = ""  # what sacctmgr prints when it is not set
    clear: str = "-1"  # what unsets it
    of_gpus: bool = False  # the GPUs' part of a list of resources, whose other parts are left alone


QOS_SETTINGS = {
    "priority": Setting("Priority", unset="0", clear="0"),
    "max_hours": Setting("MaxWall", _hours),
    "max_gpus": Setting("GrpTRES", of_gpus=True),
    "max_gpus_per_job": Setting("MaxTRES", of_gpus=True),
    "max_gpus_per_user": Setting("MaxTRESPerUser", of_gpus=True),
    "max_jobs_per_user": Setting("MaxJobsPerUser"),
    "max_submitted_jobs_per_user": Setting("MaxSubmitJobsPerUser"),
    "usage_factor": Setting("UsageFactor", lambda value: f"{_number(value):f}", unset="1.000000", clear="1"),
}
MEMBER_SETTINGS = {
    "fairshare": Setting("Fairshare", lambda value: value if value == "parent" else _count(value), "1", "1"),
    "max_gpus": Setting("GrpTRES", of_gpus=True),
    "qos": Setting("QOS", _names, clear=""),
    "default_qos": Setting("DefaultQOS", _name),
}
ACCOUNT_SETTINGS = {"parent": Setting("Parent", _name, ROOT, ROOT), **MEMBER_SETTINGS}
# gpufleet sets both to 0 to close an account for a user. The first blocks new jobs. The second shows that gpufleet
# did it, and not an admin who has blocked the user. The inventory cannot set them.
CLOSING = {key: Setting(key) for key in ("GrpSubmitJobs", "MaxSubmitJobs")}
# gpufleet only reads these. Slurm ends running jobs that exceed them.
BUDGETS = {key: Setting(key) for key in ("GrpTRESMins", "GrpWall", "MaxTRESMins")}


def allowed_qos(line: Sequence[Values]) -> set[str]:
    """A list replaces the parent's, unless it is one of +name and -name."""
    allowed = {NORMAL}
    for values in reversed(line):
        names = set(filter(None, values.get("qos", "").split(",")))
        allowed = {name for name in names if name[0] not in "+-"} or allowed
        allowed |= {name[1:] for name in names if name[0] == "+"}
        allowed -= {name[1:] for name in names if name[0] == "-"}
    return allowed


def is_closed(member: Values) -> bool:
    return all(member.get(key) == "0" for key in CLOSING)


def unlisted_memberships(present: AccountData, wanted: AccountData) -> list[tuple[str, str]]:
    """(user, account) where the inventory lists the user, but only elsewhere, and the account is still open to them."""
    listed = wanted.users - {ROOT}
    old = sorted(present.members.keys() - wanted.members.keys())
    return [member for member in old if member[0] in listed and not is_closed(present.members[member])]


def after_sync(present: AccountData, wanted: AccountData, *, prune: bool) -> AccountData:
    """What the database will hold after the run."""

    def joined(old: Mapping[Any, Values], new: Mapping[Any, Values], always: Any) -> dict[Any, Values]:
        names = [always, *new, *(() if prune else old)]
        return {name: {**old.get(name, {}), **new.get(name, {})} for name in names}

    defaults = {ROOT: ROOT, **present.default_accounts}
    for user, first in dict(reversed(wanted.members)).items():
        stays = (user, defaults.get(user)) in wanted.members or user == ROOT
        defaults[user] = wanted.default_accounts.get(user, defaults[user] if stays else first)
    return AccountData(
        qos=joined(present.qos, wanted.qos, NORMAL),
        accounts=joined(present.accounts, wanted.accounts, ROOT),
        members=joined(present.members, wanted.members, (ROOT, ROOT)),
        default_accounts=defaults,
        partition_members={member for member in present.partition_members if not prune or member in wanted.members},
    )


def from_inventory(qos: Any, tree: Any, default_accounts: Any) -> AccountData:
    wanted = AccountData()
    for name, settings in _mapping(qos, "slurm_accounts_qos").items():
        where = f"slurm_accounts_qos.{name}"
        wanted.qos[_checked(_name, name, where)] = _values(settings, QOS_SETTINGS, where)
    for name, settings in _mapping(tree, "slurm_accounts_tree").items():
        where = f"slurm_accounts_tree.{name}"
        if _checked(_name, name, where) == ROOT:
            raise UserError(f"{where}: this is Slurm's own top account. Choose another name.")
        wanted.accounts[name] = _values(settings, ACCOUNT_SETTINGS, where, besides=["users"])
        users = (settings or {}).get("users")
        entries = [(user, None) for user in users] if isinstance(users, list) else None
        for user, limits in _mapping(users, f"{where}.users").items() if entries is None else entries:
            member = _checked(_user, user, f"{where}.users"), name
            wanted.members[member] = _values(limits, MEMBER_SETTINGS, f"{where}.users.{user}")
    for user, account in _mapping(default_accounts, "slurm_accounts_user_defaults").items():
        if (user.lower(), str(account)) not in wanted.members:
            raise UserError(f"slurm_accounts_user_defaults: add {user} to the users of {account}, or name another.")
        wanted.default_accounts[user.lower()] = account
    return wanted


def _values(given: Any, known: Mapping[str, Setting], where: str, besides: Collection[str] = ()) -> Values:
    values = {}
    for key, value in _mapping(given, where).items():
        if key in known:
            values[key] = known[key].unset if value is None else _checked(known[key].as_text, value, f"{where}.{key}")
        elif key not in besides:
            choices = [*known, *besides]
            nearest = difflib.get_close_matches(key, choices, n=1) or choices
            raise UserError(f"{where}: {key!r} is not a setting. Did you mean {' or '.join(nearest)}?")
    allowed, default = values.get("qos", "").split(","), values.get("default_qos")
    # Slurm falls back on the only QOS, or else on normal.
    if values.get("qos") and (default or len(allowed) > 1) and (default or NORMAL) not in allowed:
        raise UserError(f"{where}: jobs that name no QOS would be refused. Set default_qos to one of {values['qos']}.")
    return values


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UserError(f"{where}: {value!r} is not a mapping. See docs/accounting.md for an example.")
    return value or {}


def _checked(as_text: Callable[[Any], str], value: Any, where: str) -> str:
    try:
        return as_text(value)
    except ValueError as error:
        raise UserError(f"{where}: {value!r} must be {error}.") from error
