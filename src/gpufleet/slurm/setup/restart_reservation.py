"""Start no job between a restart of slurmctld and the nodes' registration.

Slurm 22.05 counts no GPUs for such a job, neither in sacct nor against a limit.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from gpufleet.common.hostlist import fold
from gpufleet.slurm import reservations
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.nodes import read_nodes

_RESERVATION = "gpufleet-restart"
_REGISTRATION_TIMEOUT_S = 20


@contextmanager
def no_new_jobs(names: Collection[str]) -> Iterator[None]:
    """It uses a reservation, which survives the restart, and ends by itself if this run is interrupted."""
    reserved = ""
    with suppress(SlurmError):  # the restart may be what repairs slurmctld
        nodes = (node for node in read_nodes().values() if node.name in names and node.gpus)
        if awake := fold(node.name for node in nodes if node.is_usable and not node.is_powered_down):
            reservations.delete(_RESERVATION)
            terms = (f"Nodes={awake}", "Users=root", "StartTime=now", "Duration=3", "Flags=IGNORE_JOBS,OVERLAP")
            run_slurm("scontrol", "create", "reservation", f"ReservationName={_RESERVATION}", *terms)
            reserved = awake
    try:
        yield
    finally:
        if reserved:
            with suppress(SlurmError):
                _await_registration(reserved)
            with suppress(SlurmError):
                reservations.delete(_RESERVATION)


def _await_registration(nodes: str) -> None:
    deadline = time.monotonic() + _REGISTRATION_TIMEOUT_S
    while "SlurmdStartTime=None" in run_slurm("scontrol", "show", "node", nodes) and time.monotonic() < deadline:
        time.sleep(0.5)
