"""Decide who may run jobs and log in to nodes. What the inventory does not set stays as the cluster has it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.accounting import enforcement
from gpufleet.slurm.accounting.accounts import from_inventory
from gpufleet.slurm.conf.model import Conf, parse

# This line in slurm.conf records the choice. PrologFlags=Contain cannot, because a site may set it for other reasons.
PAM_MARK = "# Users can ssh to a compute node only while they have a job on it (slurm_pam_adopt)."


@dataclass(frozen=True)
class Access:
    """A field is None if the inventory does not set it."""

    enforcement: str | None  # AccountingStorageEnforce; empty for none
    pam_adopt: bool | None


def described(variables: Mapping[str, Any], settings: Mapping[str, str | None]) -> Access:
    wanted = from_inventory(*(variables.get(f"slurm_accounts_{name}") for name in ("qos", "tree", "user_defaults")))
    switch, stated = variables.get("slurm_enforce_accounts"), {key.lower(): value for key, value in settings.items()}
    value: str | None
    if not variables["slurm_accounting"]:
        if switch:
            raise UserError("slurm_enforce_accounts needs slurm_accounting. Turn that on, or this off.")
        value, cause = "", "slurm_accounting is false"
    elif enforcement.KEY in stated:
        value = stated[enforcement.KEY] or ""
        cause = f"AccountingStorageEnforce is {value or 'null'} in slurm_settings"
    elif switch is False:
        value, cause = "", "slurm_enforce_accounts is false"
    else:
        value, cause = enforcement.EVERYTHING if switch or enforcement.is_needed(wanted) else None, ""
    if cause:
        advice = "Remove that setting, or the limits."
        enforcement.refuse_unenforced_limits(wanted, enforcement.checks_of(value), cause, advice)
    else:
        enforcement.refuse_replaced_limits(wanted)
    return Access(value, variables.get("slurm_pam_adopt"))


def with_current_values(access: Access, controller: str, surveys: Mapping[str, Mapping[str, Any]]) -> Access:
    """A cluster is new while none of its hosts has a slurm.conf. For a reinstalled controller, its nodes decide."""
    installed = parse(surveys[controller]["expanded_files"].get("slurm.conf", "")).settings
    found = {host: survey["pam_adopt"] for host, survey in surveys.items() if survey["pam_adopt"] is not None}
    has_pam = found.get(controller, not found or any(found.values()))
    return Access(
        enforcement=installed.get(enforcement.KEY, "") if access.enforcement is None else access.enforcement,
        pam_adopt=has_pam if access.pam_adopt is None else access.pam_adopt,
    )


def guarded_nodes(access: Access, groups: Mapping[str, Sequence[str]]) -> list[str]:
    """A node that is also the controller or a login node must accept users who have no job."""
    open_hosts = {*groups["slurm_controller"], *groups.get("login", ())}
    return [node for node in groups["compute"] if access.pam_adopt and node not in open_hosts]


def can_adopt(conf: Conf) -> bool:
    """Whether each job has the step that pam_slurm_adopt puts a login into. Without it, the module admits nobody."""
    return bool({"contain", "x11", "runinjob"}.intersection(conf.settings.get("prologflags", "").lower().split(",")))


def enforces_more(old: Conf, new: Conf) -> bool:
    before, after = (enforcement.checks_of(conf.settings.get(enforcement.KEY)) for conf in (old, new))
    return bool(old.settings and after - before)
