"""Cut a node's power and switch it on again, for a fault that a reboot does not cure."""

from __future__ import annotations

import logging
import time

from gpufleet.common.hostlist import expand
from gpufleet.errors import UserError
from gpufleet.power.bmc import BmcError, PowerRequest
from gpufleet.power.repair_bmcs import PLAYBOOK, RepairBmcs
from gpufleet.power.switching import ACTS_WITHIN_S, reaches, send, switch_of, with_retries
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.queue import read_queue

_OFF_S = 10.0  # so that the boards lose their charge

_log = logging.getLogger(__name__)


def has_bmc(node: str) -> bool:
    """Also true if the settings are damaged, so that `power_cycle` is called, and says so."""
    try:
        return node in RepairBmcs.load().bmcs
    except UserError:
        return True


def power_cycle(node: str) -> None:
    """Returns when the node has power again, long before it has booted. A node that is off is only switched on.

    It does not ask for a restart, because some BMCs then reset only the CPUs, and the GPUs keep their power.
    """
    known = RepairBmcs.load()
    if node not in known.bmcs:
        raise UserError(f"it has no BMC in the inventory. Set slurm_power_bmc, and run {PLAYBOOK}.")
    switch = switch_of(known.bmcs[node], node)

    def final_check() -> None:
        if known.bmcs[node].needs_uuid_check:
            known.uuids.require_own(node, with_retries(switch.system_uuid))
        _require_out_of_service(node)

    final_check()  # also if the BMC says "off", which may be about another node that sleeps
    _log.info("%s: cutting the power", node)
    problem = "its BMC accepted the request to cut the power, but it is still on"
    try:
        send(switch, PowerRequest.FORCE_OFF, final_check)
    except BmcError as error:  # the BMC may have acted, and only its answer was lost
        problem = str(error)
    if not reaches(switch, False, ACTS_WITHIN_S):
        raise BmcError(problem)
    time.sleep(_OFF_S)
    problem = "its BMC accepted the request, but it is still off"
    try:
        send(switch, PowerRequest.ON)
    except BmcError as error:
        problem = str(error)
    if not reaches(switch, True, ACTS_WITHIN_S):
        raise BmcError(f"its power was cut, and has not come back: {problem}")
    _log.info("%s: the power is back", node)


def _require_out_of_service(name: str) -> None:
    """Ask Slurm before each request, because an admin may resume the node while a slow BMC answers.

    A COMPLETING job is no obstacle: it has ended, and a dead GPU can keep its processes for ever.
    """
    node = read_nodes(name)[name]
    if not node.is_out_of_service:
        raise UserError(f"its power was not cut, because it is {node.full_state}")
    for job in read_queue():
        if job.state not in ("PENDING", "COMPLETING") and name in expand(job.nodes):
            raise UserError(f"its power was not cut, because job {job.id} is on it")
