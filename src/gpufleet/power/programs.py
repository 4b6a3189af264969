"""Slurm's suspend and resume programs. None stops a drained node, nor one that its BMC may not belong to."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from gpufleet.common.hostlist import expand
from gpufleet.errors import UserError
from gpufleet.power.bmc import MAX_AT_ONCE, BmcError, Order, Switch
from gpufleet.power.identity import Uuids
from gpufleet.power.redfish import Redfish
from gpufleet.power.settings import Settings
from gpufleet.power.tools import Ipmi, SiteCommand
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.node_log import put_back_drains
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.queue import read_queue
from gpufleet.slurm.sleep import Note

_TRIES = 3
_PAUSE_S = 2.0
_SHARE_FOR_SHUTDOWN = 0.75  # of suspend_seconds; the rest is for cutting the power
_UNTIL_THE_POWER_IS_CUT_S = 60  # a BMC answers at once, and acts in its own time
_UNTIL_THE_CONTROLLER_LOOKS_S = 12

_Answer = TypeVar("_Answer")

_log = logging.getLogger(__name__)


class _MustStayOnError(Exception):
    """No fault: the message says why."""


def suspend(settings: Settings, names: Sequence[str]) -> dict[str, str]:
    """The problems by node."""

    def put_to_sleep(name: str) -> None:
        if _was_switched_off(name) and read_nodes(name)[name].flags & {"POWERING_DOWN", "POWERED_DOWN"} == {
            "POWERED_DOWN"
        }:
            return  # a call by hand must not unmark a node that sleeps
        _require_spare(name, "POWERING_DOWN")
        switch = switch_for(settings, name)
        _require_own_bmc(settings, switch, name)  # or another node that is off would pass for this one
        _note(name, Note(switched_off=True), "switching off")
        _shut_down(settings, switch, name, "POWERING_DOWN", _SHARE_FOR_SHUTDOWN * settings.suspend_seconds)

    return _for_each(names, put_to_sleep, "not switched off")


def resume(settings: Settings, names: Sequence[str]) -> dict[str, str]:
    """The problems by node. Slurm accepts only a node that has booted since it asked, so one that is on restarts."""
    grace_s = min(_SHARE_FOR_SHUTDOWN * settings.suspend_seconds, settings.resume_seconds / 4)

    def wake(name: str) -> None:
        switch = switch_for(settings, name)
        _note(name, Note(switched_off=False), "switching on")
        _shut_down(settings, switch, name, "POWERING_UP", grace_s)
        _order(switch, Order.ON)

    problems = _for_each(names, wake, "not switched on", were_off=set(filter(_was_switched_off, names)))
    # Slurm 22.05 forgets the reason of a drained node that it wakes.
    with suppress(SlurmError):
        put_back_drains([name for name, node in read_nodes(*names).items() if node.is_drained and not node.reason])
    return problems


def note_failure(settings: Settings, names: Sequence[str]) -> dict[str, str]:
    """Slurm's ResumeFailProgram. Slurm has cleared the nodes' drains, and forgets their reasons when slurmd starts."""
    for name in names:
        _note(name, replace(Note.load(name) or Note(switched_off=False), given_up=True), "did not wake in time")
    put_back_drains(names)
    time.sleep(_UNTIL_THE_CONTROLLER_LOOKS_S)  # which from then on keeps the reasons
    put_back_drains(names)
    return {}


def states(settings: Settings, names: Sequence[str]) -> dict[str, bool | str]:
    """Whether each BMC has its node on, or why it does not say."""

    def ask(name: str) -> bool | str:
        try:
            switch = switch_for(settings, name)
            if is_on := switch.is_on():
                _require_own_bmc(settings, switch, name)
            return is_on
        except UserError as error:
            return str(error)

    with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
        return dict(zip(names, pool.map(ask, names)))


def switch_for(settings: Settings, name: str) -> Switch:
    bmc = settings.bmcs.get(name)
    if not bmc:
        raise UserError("it has no BMC in the inventory. Check its name and slurm_power_always_on.")
    if bmc.method == "command":
        return SiteCommand(bmc, name)
    return Ipmi(bmc) if bmc.method == "ipmi" else Redfish(bmc)


def _require_own_bmc(settings: Settings, switch: Switch, name: str) -> None:
    """An address can come to lead elsewhere after the role has checked it, through DHCP, DNS or a repair."""
    if settings.bmcs[name].must_prove_itself:
        Uuids.load().require_own(name, _patiently(switch.system_uuid))


def _require_spare(name: str, flag: str) -> None:
    """Slurm is asked anew before each order, since a slow BMC leaves time for a drain or a job to come."""
    node = read_nodes(name)[name]
    if node.is_out_of_service or (flag == "POWERING_DOWN" and "MAINTENANCE" in node.flags) or flag not in node.flags:
        raise _MustStayOnError(f"it is {node.full_state}")
    for job in read_queue():
        if job.state not in ("PENDING", "CONFIGURING") and name in expand(job.nodes):
            raise _MustStayOnError(f"job {job.id} is on it")


def _for_each(
    names: Sequence[str], work: Callable[[str], None], failure: str, were_off: Collection[str] = ()
) -> dict[str, str]:
    """All at once, so that one dead BMC costs the other nodes none of their time. A failure leaves a node as it was."""

    def attempt(name: str) -> str:
        try:
            work(name)
        except _MustStayOnError as reason:
            given_up = bool((earlier := Note.load(name)) and earlier.given_up)
            _note(name, Note(switched_off=False, given_up=given_up), f"left on, because {reason}")
        except UserError as error:
            _note(name, Note(switched_off=name in were_off, problem=f"{failure}: {error}"), f"{failure}: {error}")
            return str(error)
        return ""

    with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
        return {name: problem for name, problem in zip(names, pool.map(attempt, names)) if problem}


def _was_switched_off(name: str) -> bool:
    note = Note.load(name)
    return bool(note and note.switched_off)


def _note(name: str, note: Note, message: str) -> None:
    """A full disk must not keep a job from its nodes."""
    _log.info("%s: %s", name, message)
    try:
        note.save(name)
    except UserError as error:
        _log.error("%s", error)


def _shut_down(settings: Settings, switch: Switch, name: str, flag: str, grace_s: float) -> None:
    """Only while Slurm shows the node with this flag.

    An order that fails gets its time too, since it may be only the answer that was lost.
    """

    def last_look() -> None:
        _require_own_bmc(settings, switch, name)
        _require_spare(name, flag)

    if not _patiently(switch.is_on):
        return
    for order, patience_s in ((Order.OFF, grace_s), (Order.FORCE_OFF, _UNTIL_THE_POWER_IS_CUT_S)):
        try:
            _order(switch, order, last_look)
        except BmcError as error:
            _log.warning("%s: the order %s has failed: %s", name, order.value, error)
            problem = str(error)
        else:
            _log.info("%s: its BMC has taken the order %s", name, order.value)
            problem = "its BMC took the order, and it is still on"
        if _goes_off(switch, time.monotonic() + patience_s):
            return
    raise BmcError(problem)


def _goes_off(switch: Switch, deadline: float) -> bool:
    while True:
        with suppress(BmcError):  # some BMCs fall silent while the power changes
            if not switch.is_on():
                return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(_PAUSE_S)


def _order(switch: Switch, order: Order, last_look: Callable[[], None] = lambda: None) -> None:
    """It looks before each try, since an order whose answer was lost may have been carried out."""

    def send() -> bool:
        if switch.is_on() != (order is Order.ON):
            last_look()
            switch.send(order)
        return True

    _patiently(send)


def _patiently(ask: Callable[[], _Answer]) -> _Answer:
    for _ in range(_TRIES - 1):
        with suppress(BmcError):
            return ask()
        time.sleep(_PAUSE_S)
    return ask()
