"""Add the account and the QOS that a cluster needs besides those in the inventory."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy

from gpufleet.slurm.accounting.accounts import NORMAL, ROOT, UNLISTED, AccountData, after_sync
from gpufleet.slurm.accounting.enforcement import Checks

_ROOTS_QOS = "gpufleet"


def with_additions(
    listed: AccountData, present: AccountData, people: Iterable[str], checks: Checks, *, prune: bool
) -> AccountData:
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
