"""Read the accounts with sacctmgr, and plan and run the commands that turn them into those of the inventory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from gpufleet.common.changes import Changes
from gpufleet.errors import UserError
from gpufleet.slurm.accounting.accounts import (
    ACCOUNT_SETTINGS,
    BUDGETS,
    CLOSING,
    MEMBER_SETTINGS,
    NORMAL,
    QOS_SETTINGS,
    ROOT,
    AccountData,
    Setting,
    Values,
    after_sync,
    is_closed,
    unlisted_memberships,
)
from gpufleet.slurm.command import SlurmError, run_slurm, tres_in

Command = list[str]

_TIMEOUT_S = 120
_COLUMNS = {"Parent": "ParentName"}  # where `show` has another name than `set`


def apply(commands: Sequence[Command], changes: Changes) -> None:
    for command in commands:
        line = " ".join(["sacctmgr", *command])
        try:
            if changes.record(line):
                run_slurm("sacctmgr", "--immediate", *command, timeout_s=_TIMEOUT_S)
        except SlurmError as error:
            raise SlurmError(f"{error}. The changes before this one were made: {line}") from error


def read(cluster: str) -> AccountData:
    own_limits = ["associations", "woplimits", f"cluster={cluster}"]
    settings = {**ACCOUNT_SETTINGS, **CLOSING, **BUDGETS}
    tables = (
        _show(["qos"], ["Name"], {**QOS_SETTINGS, **BUDGETS}),
        _show(own_limits, ["Account", "User", "Partition"], settings),
        _show(["users"], ["User", "DefaultAccount"], {}),
    )
    with ThreadPoolExecutor() as pool:  # sacctmgr mostly waits
        qos, associations, users = pool.map(lambda rows: [*rows], tables)
    present = AccountData()
    for (name,), values in qos:
        present.qos[name] = values
    for (account, user, partition), values in associations:
        if not user:
            present.accounts[account] = values
        elif partition:
            present.partition_members.add((user.lower(), account))
        else:
            present.members[user.lower(), account] = values
    for (user, account), _ in users:
        present.default_accounts[user.lower()] = account
    return present


def _show(what: list[str], keys: list[str], settings: Mapping[str, Setting]) -> Iterator[tuple[list[str], Values]]:
    columns = ",".join([*keys, *(_COLUMNS.get(setting.option, setting.option) for setting in settings.values())])
    table = run_slurm("sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={columns}", timeout_s=_TIMEOUT_S)
    for row in table.splitlines():
        cells = row.split("|")
        yield cells[: len(keys)], {key: _value(settings[key], cell) for key, cell in zip(settings, cells[len(keys) :])}


def _value(setting: Setting, cell: str) -> str:
    return tres_in(cell).get("gres/gpu", "") if setting.of_gpus else ",".join(sorted(cell.split(",")))


def plan(
    present: AccountData, wanted: AccountData, cluster: str, *, prune: bool = False, close: bool = False
) -> list[Command]:
    """Each command needs only those before it, so a run that stops half-way can be repeated.

    `close` keeps a user's new jobs out of the accounts that they have left. Deleting those would stop their jobs there.
    """
    if prune and not wanted.accounts:
        raise UserError("slurm_accounts_prune would delete every account: slurm_accounts_tree is empty. Fill it in.")
    _check_references(wanted, AccountData() if prune else present)
    here = f"cluster={cluster}"
    commands: list[Command] = []
    for name, values in wanted.qos.items():
        commands += _set("qos", name, [], present.qos.get(name), values, QOS_SETTINGS)
    for name in sorted(wanted.accounts, key=wanted.depth):
        commands += _set("account", name, [here], present.accounts.get(name), wanted.accounts[name], ACCOUNT_SETTINGS)
    for (user, account), values in wanted.members.items():
        scope = [f"account={account}", here]
        commands += _set("user", user, scope, present.members.get((user, account)), values, MEMBER_SETTINGS)
        if is_closed(present.members.get((user, account), {})):
            commands += _set("user", user, scope, present.members[user, account], dict.fromkeys(CLOSING, ""), CLOSING)
    commands += _default_accounts(present, wanted, here)
    if prune:
        commands += _deletions(present, wanted, here)
    elif close:
        for user, account in unlisted_memberships(present, wanted):
            commands += _set("user", user, [f"account={account}", here], {}, dict.fromkeys(CLOSING, "0"), CLOSING)
    return commands


def _check_references(wanted: AccountData, kept: AccountData) -> None:
    for account, values in wanted.accounts.items():
        if values.get("parent", ROOT) not in {ROOT, *wanted.accounts, *kept.accounts}:
            raise UserError(f"slurm_accounts_tree.{account}: its parent {values['parent']} is not there. Add it.")
    holders = [*wanted.accounts.items(), *((account, values) for (_, account), values in wanted.members.items())]
    for account, values in holders:
        named = {*values.get("qos", "").split(","), values.get("default_qos", "")}
        if missing := named - {"", NORMAL, *wanted.qos, *kept.qos}:
            raise UserError(f"slurm_accounts_tree.{account}: add the QOS {min(missing)} to slurm_accounts_qos.")


def _set(
    kind: str, name: str, scope: list[str], present: Values | None, wanted: Values, settings: Mapping[str, Setting]
) -> Iterator[Command]:
    options = [
        _option(settings[key], value)
        for key, value in wanted.items()
        if value != (present or {}).get(key, settings[key].unset)
    ]
    if present is None:
        yield ["add", kind, f"name={name}", *scope, *options]
    elif options:
        yield ["modify", kind, "where", f"name={name}", *scope, "set", *options]


def _option(setting: Setting, value: str) -> str:
    resource = "gres/gpu=" if setting.of_gpus else ""
    return f"{setting.option}={resource}{setting.clear if value == setting.unset else value}"


def _default_accounts(present: AccountData, wanted: AccountData, here: str) -> Iterator[Command]:
    defaults = after_sync(present, wanted, prune=False).default_accounts
    for user, first in dict(reversed(wanted.members)).items():
        if (account := defaults[user]) != present.default_accounts.get(user, first):  # Slurm gives a new user the first
            yield ["modify", "user", "where", f"name={user}", here, "set", f"DefaultAccount={account}"]


def _deletions(present: AccountData, wanted: AccountData, here: str) -> Iterator[Command]:
    staying = {ROOT, *(user for user, _ in wanted.members)}
    for user in sorted({user for user, _ in present.members} - staying):
        yield ["delete", "user", "where", f"name={user}", here]
    for user, account in sorted(present.members.keys() - wanted.members.keys() - {(ROOT, ROOT)}):
        if user in staying:
            yield ["delete", "user", "where", f"name={user}", f"account={account}", here]
    leaving = sorted(present.accounts.keys() - wanted.accounts.keys() - {ROOT})
    for account, values in wanted.accounts.items():
        if "parent" not in values and present.accounts.get(account, {}).get("parent") in leaving:
            raise UserError(f"slurm_accounts_tree.{account}: pruning would delete its parent. Give it a parent.")
    for account in sorted(leaving, key=present.depth, reverse=True):
        yield ["delete", "account", "where", f"name={account}", here]
    for name in sorted(present.qos.keys() - wanted.qos.keys() - {NORMAL}):
        yield ["delete", "qos", "where", f"name={name}"]
