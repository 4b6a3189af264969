"""List the site's settings that are less safe than gpufleet's defaults, and the benefit of each default."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.importing.read.sources import CGROUP, SLURM
from gpufleet.admin.slurm.render import role_settings
from gpufleet.slurm.conf.meaning import SLURM_CONF, default_of
from gpufleet.slurm.conf.values import normal, whole_number

# Each entry has a key, words that make its value safe, and the benefit of gpufleet's default.
_OF_SLURM_CONF = (
    ("AuthType", ("munge", "auth/slurm"), "nobody can act as another user"),
    ("ProctrackType", ("cgroup", "cray"), "every process ends with its job"),
    ("TaskPlugin", ("cgroup",), "a job is confined to its own cores, memory and GPUs"),
    ("ReturnToService", ("0", "1"), "a node that went down for a fault does not return by itself"),
    ("PrivateData", ("job", "all"), "users cannot read each other's command lines, which may hold tokens"),
    ("JobFileAppend", ("1",), "a job that is requeued does not overwrite its own log"),
)
_OF_CGROUP_CONF = {
    "ConstrainCores": "a job cannot use another's cores",
    "ConstrainDevices": "a job cannot use another's GPUs",
    "ConstrainRAMSpace": "a job cannot take a node's memory from the others",
    "ConstrainSwapSpace": "a job cannot make its node swap",
}


def less_safe(original: Original) -> Iterator[Message]:
    if original.has(SLURM):
        yield from _of_slurm_conf(original)
    for key, gain in _OF_CGROUP_CONF.items() if original.has(CGROUP) else ():
        if not normal(key.lower(), original.cgroup.get(key.lower(), "")):
            yield _message(original, CGROUP, key, f"With {key}={role_settings(CGROUP)[key]}, {gain}.")


def _of_slurm_conf(original: Original) -> Iterator[Message]:
    def value(key: str) -> str:
        return original.conf.settings.get(key.lower(), default_of(SLURM_CONF, key.lower())).lower()

    def ours(key: str, gain: str) -> Message:
        return _message(original, SLURM, key, f"With {key}={role_settings(SLURM)[key]}, {gain}.")

    yield from (ours(key, gain) for key, safe, gain in _OF_SLURM_CONF if not any(word in value(key) for word in safe))
    if value("SelectTypeParameters") and "memory" not in value("SelectTypeParameters"):
        yield ours("SelectTypeParameters", "jobs that share a node cannot ask for more memory than it has")
    if any("gpu" in node.get("gres", "").lower() for node in original.conf.nodes.values()):
        our_timeout = int(str(role_settings(SLURM)["UnkillableStepTimeout"]))
        if (whole_number(value("UnkillableStepTimeout")) or 0) < our_timeout:
            yield ours("UnkillableStepTimeout", "a GPU process that is slow to exit does not drain its node")
        propagated = value("PropagateResourceLimits")
        if "memlock" not in value("PropagateResourceLimitsExcept") and ("all" in propagated or "memlock" in propagated):
            yield ours("PropagateResourceLimitsExcept", "a login shell's memlock limit cannot break RDMA in a job")
    if not any(flag in value("PrologFlags") for flag in ("contain", "x11", "runinjob")):
        gain = "With PrologFlags=Contain and slurm_pam_adopt, a user can ssh only to the nodes of their own jobs."
        yield _message(original, SLURM, "PrologFlags", gain)
    if "slurmdbd" not in value("AccountingStorageType"):
        gain = "With slurm_accounting, jobs are recorded, and limits and fair share work."
        yield _message(original, SLURM, "AccountingStorageType", gain)


def _message(original: Original, kind: str, key: str, gain: str) -> Message:
    stated = (original.cgroup if kind == CGROUP else original.conf.settings).get(key.lower())
    return Message(original.place(key.lower(), kind=kind), f"{key} is {stated or 'not set'}. {gain}")
