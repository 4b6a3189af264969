"""Keep slurmd from starting on a node that wakes, until the node is healthy. Until then Slurm starts no job on it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from gpufleet.findings import Status
from gpufleet.health.checker import Checkup
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.setup.daemon_status import runs_jobs

_PAUSE_S = 3  # ports and mounts may still be coming up

_log = logging.getLogger(__name__)


def wait_until_fit(name: str, check: Callable[[], Checkup]) -> None:
    """A node that fails waits for the controller to drain it, or for Slurm to set it down. It drains nothing itself."""
    said = ""
    while _may_get_jobs_unchecked(name):
        checkup = check()
        if checkup.status in (Status.OK, Status.WARN):
            _log.info("%s passes its health check", name)
            return
        if checkup.findings[0].summary != said:
            said = checkup.findings[0].summary
            _log.error("slurmd waits, because the health check says %s: %s", checkup.status.value, said)
        time.sleep(_PAUSE_S)


def _may_get_jobs_unchecked(name: str) -> bool:
    """Any other start of slurmd, such as a restart under running jobs, is not held up.

    POWER_DOWN_ASAP and `reboot ASAP` drain a node, and leave it the job that waits for it.
    """
    if runs_jobs():
        return False
    try:
        node = read_nodes(name)[name]
    except (KeyError, SlurmError):
        return True
    is_promised = node.state in ("ALLOCATED", "MIXED")
    return (node.is_waking or node.is_powered_down) and (is_promised or not node.is_out_of_service)
