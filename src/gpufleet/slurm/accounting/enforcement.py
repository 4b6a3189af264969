"""Work out which AccountingStorageEnforce the inventory needs, and which checks a value turns on."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.errors import UserError
from gpufleet.slurm.accounting.accounts import NORMAL, AccountData, allowed_qos
from gpufleet.slurm.conf.values import normal

KEY = "accountingstorageenforce"
EVERYTHING = "associations,limits,qos"

Checks = frozenset[str]

_CHECKS = frozenset(("associations", "limits", "qos", "safe"))


def checks_of(value: str | None) -> Checks:
    return _CHECKS.intersection(normal(KEY, value or "").split(","))


def is_needed(wanted: AccountData) -> bool:
    """Any QOS counts: without enforcement, every user could submit jobs with its priority."""
    return bool(wanted.qos.keys() - {NORMAL}) or any(_limits(wanted))


def refuse_unenforced_limits(wanted: AccountData, checks: Checks, cause: str, advice: str) -> None:
    if unenforced := [where for where, check in _limits(wanted) if check not in checks]:
        more = f" and {len(unenforced) - 1} more" if len(unenforced) > 1 else ""
        raise UserError(f"{unenforced[0]}{more} would not be enforced, because {cause}. {advice}")
    refuse_replaced_limits(wanted)


def refuse_replaced_limits(wanted: AccountData) -> None:
    """Slurm takes a QOS's max_gpus in place of the accounts'. That is fine if the user also has another QOS."""
    for user, account in wanted.members:
        line = wanted.line_of(user, account)
        own = [int(values["max_gpus"]) for values in line if values.get("max_gpus")]
        given = {name: wanted.qos.get(name, {}).get("max_gpus", "") for name in sorted(allowed_qos(line))}
        if own and all(given.values()) and (higher := [name for name in given if int(given[name]) > min(own)]):
            raise UserError(
                f"slurm_accounts_tree: max_gpus ({min(own)}) would not apply to {user} in {account}, because Slurm "
                f"takes slurm_accounts_qos.{higher[0]}.max_gpus in its place. Set one of the two to null. "
                "To limit several accounts together, give them a parent with max_gpus."
            )


def _limits(wanted: AccountData) -> Iterator[tuple[str, str]]:
    """Each limit's place in the inventory, and the check that enforces it."""
    holders = {
        **{f"slurm_accounts_qos.{name}": values for name, values in wanted.qos.items()},
        **{f"slurm_accounts_tree.{name}": values for name, values in wanted.accounts.items()},
        **{f"slurm_accounts_tree.{name}.users.{user}": values for (user, name), values in wanted.members.items()},
    }
    for where, values in holders.items():
        for key, value in values.items():
            if value and (key == "qos" or key.startswith("max_")):
                yield f"{where}.{key}", "qos" if key == "qos" else "limits"
