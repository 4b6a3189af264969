"""Put drained nodes in service for a retest, inside a reservation that keeps users' jobs away.

gpufleet-controller resumes each node for a short time, the lease, which this process renews. If this process dies, the
lease expires and the node is drained again, long before the reservation ends.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event, Thread

from gpufleet.bench.campaign.node_selection import NodeSelection
from gpufleet.bench.campaign.progress import say
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client
from gpufleet.slurm import reservations
from gpufleet.slurm.command import SlurmError

LEASE_S = 30
RENEWAL_S = 8
_RESERVATION_MINUTES = 10
_LONGEST_LEASE_S = 60 * _RESERVATION_MINUTES // 2
_PARALLEL_REQUESTS = 8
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
        _raise_any(_borrow(client, campaign, selection.retested))
        say(f"Reserved and resumed {fold(selection.retested)} for the retest")
        renewer.start()
        yield
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        end_retest(campaign, selection)


def end_retest(campaign: str, selection: NodeSelection) -> None:
    """End the retest and delete its reservation. It is safe to call this again, for example after a crash."""
    reservation = reservation_of(campaign)
    try:
        client = Client.of_this_cluster()
        _raise_any(for_each(selection.retested, lambda host: client.end_retest(host, campaign)))
    except UserError as error:
        with suppress(SlurmError):
            reservations.set_nodes(reservation, selection.retested)
        with suppress(SlurmError):
            reservations.prolong(reservation, _FALLBACK_RESERVATION_MINUTES)
        raise UserError(
            f"gpufleet-controller could not end the retest of {fold(selection.retested)}. The reservation "
            f"{reservation} keeps jobs away until the next benchmark. The cause: {error}"
        ) from error
    if not delete_when_free(reservation):
        say(f"The reservation {reservation} could not be deleted. It ends within {_RESERVATION_MINUTES} minutes.")


def delete_when_free(reservation: str) -> bool:
    """Our last job may still be ending. Return whether the reservation is gone."""
    for _ in range(_DELETE_ATTEMPTS):
        with suppress(SlurmError):
            reservations.delete(reservation)
            return True
        time.sleep(0.5)
    return False


def for_each(hosts: Collection[str], request: Callable[[str], None]) -> dict[str, str]:
    """Return the errors by host."""

    def error_of(host: str) -> str:
        try:
            request(host)
        except UserError as error:
            return str(error).removeprefix(f"{host}: ")
        return ""

    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        return {host: error for host, error in zip(hosts, pool.map(error_of, hosts)) if error}


def _keep_renewing(client: Client, campaign: str, hosts: list[str], done: Event) -> None:
    """If a lease cannot be renewed, the node is drained again. The campaign then reports it as not run."""
    while not done.wait(RENEWAL_S):
        with suppress(SlurmError):
            reservations.prolong(reservation_of(campaign), _RESERVATION_MINUTES)
        _borrow(client, campaign, hosts)


def _borrow(client: Client, campaign: str, hosts: list[str]) -> dict[str, str]:
    lease_s = min(LEASE_S + len(hosts) // 4, _LONGEST_LEASE_S)  # renewing many leases takes longer
    return for_each(hosts, lambda host: client.start_retest(host, campaign, lease_s))


def _raise_any(errors: dict[str, str]) -> None:
    for host, error in errors.items():
        raise UserError(f"{host}: {error}")
