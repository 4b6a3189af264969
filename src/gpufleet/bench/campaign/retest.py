"""Borrow nodes that gpufleet has drained, so that no job but ours can land on them.

The service that drained a node also resumes it and takes it back, on a lease. If this process dies, the lease
runs out long before the reservation does.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from gpufleet.bench.campaign.node_selection import NodeSelection
from gpufleet.bench.campaign.progress import say
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client
from gpufleet.slurm import reservations
from gpufleet.slurm.command import SlurmError

_LEASE_S = 30
_RENEWAL_S = 8
_RESERVATION_MINUTES = 10
_FALLBACK_RESERVATION_MINUTES = 7 * 24 * 60
_DELETE_ATTEMPTS = 20


def reservation_of(campaign: str) -> str:
    return f"gpufleet-retest-{campaign}"


@contextmanager
def in_service_for_retest(campaign: str, selection: NodeSelection, user: str) -> Iterator[None]:
    client, done = Client.of_this_cluster(), Event()
    renewer = Thread(target=_keep_renewing, args=(client, campaign, selection.retested, done))
    try:
        reservations.create(reservation_of(campaign), selection.hosts, user, _RESERVATION_MINUTES)
        for host in selection.retested:
            client.borrow(host, campaign, _LEASE_S)
        say(f"Reserved and resumed {fold(selection.retested)} for the retest")
        renewer.start()
        yield
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        give_back(campaign, selection)


def give_back(campaign: str, selection: NodeSelection) -> None:
    """It does no harm to call this again, and it tidies up after a crash."""
    reservation = reservation_of(campaign)
    try:
        client = Client.of_this_cluster()
        for host in selection.retested:
            client.give_back(host, campaign)
    except UserError as error:
        with suppress(SlurmError):
            reservations.shrink(reservation, selection.retested)
        with suppress(SlurmError):
            reservations.prolong(reservation, _FALLBACK_RESERVATION_MINUTES)
        raise UserError(
            f"{fold(selection.retested)} could not be given back, so the reservation {reservation} keeps jobs away "
            f"until the next benchmark: {error}"
        ) from error
    for _ in range(_DELETE_ATTEMPTS):  # our last job may still be ending
        with suppress(SlurmError):
            reservations.delete(reservation)
            break
        time.sleep(0.5)
    else:
        say(f"The reservation {reservation} could not be deleted. It ends within {_RESERVATION_MINUTES} minutes.")


def _keep_renewing(client: Client, campaign: str, hosts: list[str], done: Event) -> None:
    """A lease that cannot be renewed ends in a drain, which the campaign then sees and reports."""
    while not done.wait(_RENEWAL_S):
        with suppress(SlurmError):
            reservations.prolong(reservation_of(campaign), _RESERVATION_MINUTES)
        for host in hosts:
            with suppress(UserError):
                client.borrow(host, campaign, _LEASE_S)
