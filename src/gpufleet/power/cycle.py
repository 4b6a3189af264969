"""Cut a node's power and switch it on again, for a fault that a reboot does not cure."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from gpufleet.common.hostlist import expand
from gpufleet.errors import UserError
from gpufleet.power.bmc import BmcError, PowerRequest, Switch
from gpufleet.power.repair_bmcs import PLAYBOOK, RepairBmcs
from gpufleet.power.switching import ACTS_WITHIN_S, reaches, send, switch_of, with_retries
from gpufleet.slurm.nodes import Node, read_nodes
from gpufleet.slurm.queue import read_queue

_OFF_S = 10.0  # so that the boards lose their charge

_log = logging.getLogger(__name__)


def has_bmc(node: str) -> bool:
    """Also true if the settings are damaged, so that `power_cycle` is called, and says so."""
    try:
        return node in RepairBmcs.load().bmcs
    except UserError:
        return True


def power_cycle(node: str, may_switch: Callable[[Node], bool] = lambda node: True) -> None:
    """Returns when the node has power again, long before it has booted. A node that is off is only switched on.

    It does not ask for a restart, because some BMCs then reset only the CPUs, and the GPUs keep their power.
    """
    switch, final_check = _switch_and_check(node, may_switch)
    final_check()  # also if the BMC says "off", which may be about another node that sleeps
    _log.info("%s: cutting the power", node)
    problem = "its BMC accepted the request to cut the power, but it is still on"
    try:
        send(switch, PowerRequest.FORCE_OFF, final_check)
    except BmcError as error:  # the BMC may have acted, and only its answer was lost
        problem = str(error)
    if not reaches(switch, False, ACTS_WITHIN_S):
        raise BmcError(problem)
    _switch_on(node, switch)


def finish_power_cycle(node: str, may_switch: Callable[[Node], bool]) -> bool:
    """For a cycle that was interrupted. It cuts no power, and returns False if the node was on."""
    switch, final_check = _switch_and_check(node, may_switch)
    is_off = reaches(switch, False, ACTS_WITHIN_S)  # the BMC may not have acted yet
    if is_off:
        final_check()
        _switch_on(node, switch)
    return is_off


def _switch_and_check(node: str, may_switch: Callable[[Node], bool]) -> tuple[Switch, Callable[[], None]]:
    known = RepairBmcs.load()
    if node not in known.bmcs:
        raise UserError(f"it has no BMC in the inventory. Set slurm_power_bmc, and run {PLAYBOOK}.")
    switch = switch_of(known.bmcs[node], node)

    def final_check() -> None:
        if known.bmcs[node].needs_uuid_check:
            known.uuids.require_own(node, with_retries(switch.system_uuid))
        _require_out_of_service(node, may_switch)

    return switch, final_check


def _switch_on(node: str, switch: Switch) -> None:
    time.sleep(_OFF_S)
    problem = "its BMC accepted the request, but it is still off"
    try:
        send(switch, PowerRequest.ON)
    except BmcError as error:
        problem = str(error)
    if not reaches(switch, True, ACTS_WITHIN_S):
        raise BmcError(f"its power was cut, and has not come back: {problem}")
    _log.info("%s: the power is back", node)


def _require_out_of_service(name: str, may_switch: Callable[[Node], bool]) -> None:
    """Ask Slurm before each request, because an admin may resume or take the node while a slow BMC answers.

    A COMPLETING job is no obstacle: it has ended, and a dead GPU can keep its processes for ever.
    """
    node = read_nodes(name)[name]
    if not node.is_out_of_service:
        raise UserError(f"its power was not cut, because it is {node.full_state}")
    if not may_switch(node):
        raise UserError(f"its power was left as it is, because somebody has taken it ({node.reason})")
    for job in read_queue():
        if job.state not in ("PENDING", "COMPLETING") and name in expand(job.nodes):
            raise UserError(f"its power was not cut, because job {job.id} is on it")
