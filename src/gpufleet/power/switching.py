"""Send a request to a BMC and wait for its effect. BMCs are slow, and lose requests and answers."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from gpufleet.power.bmc import Bmc, BmcError, PowerRequest, Switch
from gpufleet.power.redfish import Redfish
from gpufleet.power.tools import Ipmi, SiteCommand

ACTS_WITHIN_S = 60  # a BMC answers at once, but may act much later

_TRIES = 3
_PAUSE_S = 2.0

_Answer = TypeVar("_Answer")


def switch_of(bmc: Bmc, name: str) -> Switch:
    if bmc.method == "command":
        return SiteCommand(bmc, name)
    return Ipmi(bmc) if bmc.method == "ipmi" else Redfish(bmc)


def send(switch: Switch, request: PowerRequest, final_check: Callable[[], None] = lambda: None) -> None:
    """Read the power state before each try, because the BMC may have acted on a request that seemed to fail."""

    def attempt() -> None:
        if switch.is_on() != (request is PowerRequest.ON):
            final_check()
            switch.send(request)

    with_retries(attempt)


def reaches(switch: Switch, is_on: bool, within_s: float) -> bool:
    deadline = time.monotonic() + within_s
    while True:
        with suppress(BmcError):  # some BMCs do not answer while the power changes
            if switch.is_on() == is_on:
                return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(_PAUSE_S)


def with_retries(ask: Callable[[], _Answer]) -> _Answer:
    for _ in range(_TRIES - 1):
        with suppress(BmcError):
            return ask()
        time.sleep(_PAUSE_S)
    return ask()
