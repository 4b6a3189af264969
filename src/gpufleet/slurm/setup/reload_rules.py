"""Decide whether a new configuration needs a daemon to be reconfigured or restarted."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from gpufleet.slurm.conf.differences import Difference, differences
from gpufleet.slurm.conf.model import Files

# Slurm 22.05 reads these at start only. Later releases need fewer restarts, but a restart harms no job.
_START_ONLY_ENDINGS = ("type", "types", "plugin", "plugins", "port", "host", "dir", "user", "pidfile")
_START_ONLY = {"authinfo", "authaltparameters", "communicationparameters", "prologflags", "slurmdparameters"}
_CONTROLLER_START_ONLY = {
    "accountingstorageenforce",
    "accountingstoragehost",
    "accountingstorageport",
    "accountingstoragetres",
    "jobcomptype",
    "maxjobcount",
    "maxnodecount",
    "prioritytype",
    "schedulertype",
    "selecttypeparameters",
    "slurmctldparameters",
    "statesavelocation",
    "suspendprogram",
}
NODE_LAYOUT = ("boards", "corespersocket", "cpus", "gres", "sockets", "threadspercore")
_NODE_RESERVES = ("corespeccount", "cpuspeclist", "memspeclimit")
_NODE_START_ONLY = (*NODE_LAYOUT, *_NODE_RESERVES, "nodeaddr", "nodehostname", "port", "realmemory", "tmpdisk")

_BOTH = ("slurmctld", "slurmd")


class DaemonAction(enum.IntEnum):
    NOTHING = 0
    RECONFIGURE = 1
    RESTART = 2


def action_between(old: Files, new: Files, daemon: str, release: Sequence[int] = ()) -> DaemonAction:
    """The smallest action that makes slurmctld or slurmd load the new files. Slurm notices even a new comment."""
    if "slurm.conf" not in old or any(daemon in restarted_for(each) for each in differences(old, new, release)):
        return DaemonAction.RESTART
    return DaemonAction.RECONFIGURE


def restarted_for(difference: Difference) -> tuple[str, ...]:
    """The daemons that need a restart for this difference."""
    key = difference.key
    if difference.file != "slurm.conf":
        return {"cgroup.conf": ("slurmd",), "gres.conf": _BOTH}.get(difference.file, ())
    if difference.kind:
        return _BOTH if difference.kind == "nodename" and key in ("", *_NODE_START_ONLY) else ()
    if key in _CONTROLLER_START_ONLY:
        return ("slurmctld",)
    return _BOTH if key in _START_ONLY or key.endswith(_START_ONLY_ENDINGS) else ()
