"""Read the accounts with sacctmgr and carry out the plan. These functions run on the controller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gpufleet.slurm.accounting import dbd_conf
from gpufleet.slurm.accounting.accounts import ACCOUNT_SETTINGS, QOS_SETTINGS, Ledger, Setting, Values, from_inventory
from gpufleet.slurm.accounting.plan import plan
from gpufleet.slurm.command import SlurmError, run_slurm

_TIMEOUT_S = 120
_COLUMNS = {"Parent": "ParentName"}  # where `show` has another name than `set`


def synchronise(request: dict[str, Any]) -> dict[str, Any]:
    wanted = from_inventory(request["qos"], request["tree"], request["user_defaults"])
    not_installed_yet = request["check"] and not dbd_conf.PATH.exists()
    present = Ledger() if not_installed_yet else read(request["cluster"])
    commands = plan(present, wanted, request["cluster"], prune=request["prune"])
    changes = [" ".join(["sacctmgr", *command]) for command in commands]
    for command, change in [] if request["check"] else zip(commands, changes):
        try:
            run_slurm("sacctmgr", "--immediate", *command, timeout_s=_TIMEOUT_S)
        except SlurmError as error:
            raise SlurmError(f"{error}. The changes before this one were made: {change}") from error
    return {"changes": changes}


def read(cluster: str) -> Ledger:
    present = Ledger()
    for (name,), values in _show(["qos"], ["Name"], QOS_SETTINGS):
        present.qos[name] = values
    own_limits = ["associations", "woplimits", f"cluster={cluster}"]
    for (account, user, partition), values in _show(own_limits, ["Account", "User", "Partition"], ACCOUNT_SETTINGS):
        if not user:
            present.accounts[account] = values
        elif not partition:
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
