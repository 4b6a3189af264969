"""Read the accounts with sacctmgr and run the planned commands. These functions run on the controller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gpufleet.common.changes import Changes
from gpufleet.slurm.accounting.accounts import (
    ACCOUNT_SETTINGS,
    BUDGETS,
    CLOSING,
    QOS_SETTINGS,
    AccountData,
    Setting,
    Values,
)
from gpufleet.slurm.accounting.plan import Command
from gpufleet.slurm.command import SlurmError, run_slurm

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
    present = AccountData()
    for (name,), values in _show(["qos"], ["Name"], {**QOS_SETTINGS, **BUDGETS}):
        present.qos[name] = values
    own_limits = ["associations", "woplimits", f"cluster={cluster}"]
    settings = {**ACCOUNT_SETTINGS, **CLOSING, **BUDGETS}
    for (account, user, partition), values in _show(own_limits, ["Account", "User", "Partition"], settings):
        if not user:
            present.accounts[account] = values
        elif partition:
            present.partition_members.add((user.lower(), account))
        else:
            present.members[user.lower(), account] = values
    for (user, account), _ in _show(["users"], ["User", "DefaultAccount"], {}):
        present.default_accounts[user.lower()] = account
    return present


def _show(what: list[str], keys: list[str], settings: Mapping[str, Setting]) -> Iterator[tuple[list[str], Values]]:
    columns = ",".join([*keys, *(_COLUMNS.get(setting.option, setting.option) for setting in settings.values())])
    table = run_slurm("sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={columns}", timeout_s=_TIMEOUT_S)
    for row in table.splitlines():
        cells = row.split("|")
        yield cells[: len(keys)], {key: _value(settings[key], cell) for key, cell in zip(settings, cells[len(keys) :])}


def _value(setting: Setting, cell: str) -> str:
    items = sorted(cell.split(","))
    if setting.of_gpus:
        return next((item.removeprefix("gres/gpu=") for item in items if item.startswith("gres/gpu=")), "")
    return ",".join(items)
