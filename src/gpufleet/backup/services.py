"""Stop and start Slurm's daemons around a restore, and wait until they answer."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gpufleet.errors import UserError
from gpufleet.slurm.command import SlurmError, run_slurm

_START_TIMEOUT_S = 120
_PROBES = {"slurmdbd": ("sacctmgr", "show", "clusters"), "slurmctld": ("sinfo",)}


@contextmanager
def running(services: list[str]) -> Iterator[None]:
    with ExitStack() as stops:
        for service in services:
            stops.callback(systemctl, "stop", service)
            start(service)
        yield


def systemctl(*arguments: str) -> None:
    run_slurm("systemctl", *arguments, timeout_s=2 * _START_TIMEOUT_S)


def start(service: str) -> None:
    with suppress(SlurmError):  # systemd limits how often a service starts
        systemctl("reset-failed", service)
    systemctl("start", service)
    deadline = time.monotonic() + _START_TIMEOUT_S
    while service in _PROBES:
        try:
            run_slurm(*_PROBES[service])
            return
        except SlurmError as error:
            if time.monotonic() > deadline:
                raise UserError(f"{service} does not answer: {error}. See: journalctl -u {service}") from error
            time.sleep(0.5)
