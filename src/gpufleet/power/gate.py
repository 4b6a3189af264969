"""The gate delays slurmd on a waking node until the health check passes, so that no job starts before."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from gpufleet.findings import Status
from gpufleet.health.checker import CheckResults
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.setup.daemon_status import runs_jobs

_PAUSE_S = 3  # ports and mounts may still be coming up

_log = logging.getLogger(__name__)


def wait_until_healthy(name: str, check: Callable[[], CheckResults]) -> None:
    """A node that fails waits until gpufleet-controller drains it or Slurm sets it down."""
    logged = ""
    while _may_get_jobs_unchecked(name):
        results = check()
        if results.status in (Status.OK, Status.WARN):
            _log.info("%s passes its health check", name)
            return
        if results.findings[0].summary != logged:
            logged = results.findings[0].summary
            _log.error("slurmd waits, because the health check says %s: %s", results.status.value, logged)
        time.sleep(_PAUSE_S)


def _may_get_jobs_unchecked(name: str) -> bool:
    """Any other start of slurmd, such as a restart under running jobs, is not delayed.

    POWER_DOWN_ASAP and `reboot ASAP` drain a node, but a job that is already allocated to it still starts.
    """
    if runs_jobs():
        return False
    try:
        node = read_nodes(name)[name]
    except (KeyError, SlurmError):
        return True
    is_allocated = node.state in ("ALLOCATED", "MIXED")
    return (node.is_waking or node.is_powered_down) and (is_allocated or not node.is_out_of_service)
