"""Keep users' jobs off the nodes of a test, whatever happens to the test.

Slurm starts no job on a drained node, so gpufleet-controller resumes it inside a reservation. That reservation has no
end, because the controller's host may be down for any length of time. It is deleted only after gpufleet-controller
has said that it has the nodes back: by the test, or by `end_dead_runs` if the test was killed.
"""

from __future__ import annotations

import fcntl
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import NoReturn

from gpufleet.bench.campaign import retest
from gpufleet.common.hostlist import fold
from gpufleet.common.service import ProblemLog
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client
from gpufleet.slurm import jobs, reservations
from gpufleet.slurm.nodes import read_nodes

_PREFIX = "gpufleet-accept-"
_FOLDERS = Path("/run/gpufleet-accept")  # a run is alive for as long as it holds its lock
_CLEAN_UP_EVERY_S = 30


class Isolation:
    """The reservation of one run. `run` is its name, and also the borrower's name."""

    def __init__(self, client: Client, run: str, is_named: bool) -> None:
        self.reservation = _PREFIX + run
        self.refused: dict[str, str] = {}  # why gpufleet-controller has not lent a node
        self._client, self._run, self._is_named = client, run, is_named
        self._hosts: list[str] = []

    @contextmanager
    def holding(self, hosts: Collection[str], user: str) -> Iterator[Path]:
        """Yield a folder for the jobs' output."""
        self._hosts, done = list(hosts), Event()
        renewer = Thread(target=self._keep_renewing, args=(done,))
        with _locked(self._run) as folder:
            try:
                reservations.create(self.reservation, hosts, user, "infinite", reservations.FOR_MAINTENANCE)
                self.refused = retest.for_each(hosts, self._borrow)
                renewer.start()
                yield folder
            finally:
                done.set()
                if renewer.is_alive():
                    renewer.join()
                _end(self._client, self._run, hosts)

    @contextmanager
    def with_partners(self, partners: Collection[str]) -> Iterator[None]:
        """Partners are kept from users only for as long as their own tests take."""
        try:
            if partners:
                reservations.set_nodes(self.reservation, [*self._hosts, *partners])
            yield
        finally:
            if partners:
                reservations.set_nodes(self.reservation, self._hosts)

    def _borrow(self, host: str) -> None:
        lease_s = retest.LEASE_S + len(self._hosts)  # renewing many leases takes longer
        self._client.start_acceptance(host, self._run, lease_s, self._is_named)

    def _keep_renewing(self, done: Event) -> None:
        """A node that somebody has drained since is not asked for again, which would resume it."""
        while not done.wait(retest.RENEWAL_S):
            with suppress(UserError):
                lent = (node for node in read_nodes(*self._hosts).values() if node.name not in self.refused)
                retest.for_each([node.name for node in lent if not node.is_out_of_service], self._borrow)


def reserved_nodes() -> set[str]:
    """The nodes that a test has now."""
    return {host for hosts in reservations.starting_with(_PREFIX).values() for host in hosts}


def end_dead_runs() -> None:
    """Clean up after the tests that were killed, or that a reboot has ended."""
    for reservation, hosts in reservations.starting_with(_PREFIX).items():
        run = reservation.removeprefix(_PREFIX)
        with suppress(BlockingIOError), _locked(run):
            _end(Client.of_this_cluster(), run, hosts)


def keep_ending_dead_runs() -> NoReturn:
    """For a thread of gpufleet-controller, which no error in here may stop."""
    problems = ProblemLog("an acceptance test that has died is not cleaned up")
    while True:
        time.sleep(_CLEAN_UP_EVERY_S)
        try:
            end_dead_runs()
            problems.report("")
        except Exception as error:
            problems.report(str(error))


def _end(client: Client, run: str, hosts: Collection[str]) -> None:
    reservation = _PREFIX + run
    jobs.cancel_ours_in(reservation)
    if kept := retest.for_each(hosts, lambda host: client.end_retest(host, run)):
        reservations.set_nodes(reservation, kept)
        raise UserError(
            f"gpufleet-controller has not taken {fold(kept)} back, so the reservation {reservation} keeps jobs away "
            f"until it does. The cause: {next(iter(kept.values()))}"
        )
    retest.delete_when_free(reservation)


@contextmanager
def _locked(run: str) -> Iterator[Path]:
    """Yield the run's folder, and remove it afterwards. It raises BlockingIOError if the run is alive."""
    folder = _FOLDERS / run
    _FOLDERS.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
