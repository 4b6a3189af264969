"""Get the lock against other runs, and hold it until ansible-playbook ends. This runs on the admin's machine."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.base import lock
from gpufleet.errors import UserError

_PAUSE_S = 1.0
_WATCH_S = 0.1


@dataclass(frozen=True)
class Holder:
    request: Mapping[str, str]  # name, run and who
    call_on_controller: Callable[[Callable[[Any], Any], Any], Any]
    show: Callable[[str], None]

    def acquire(self) -> None:
        """If another run renews its lease while we wait, that run is alive. Otherwise its lease soon expires."""
        first = None
        while lease := self._other_lease():
            if first is None:
                first = lease
                self.show(
                    f"Waiting up to {lock.LEASE_S} s to see whether this other run is still alive: {lease['who']}"
                )
            elif lease != first:
                raise UserError(
                    f"Refused, because another run is in progress: {lease['who']}. Nothing was changed. "
                    "Wait until it ends, make sure that your inventory has its changes, and run again."
                )
            time.sleep(_PAUSE_S)

    def keep(self, run_lives: Callable[[], bool], stop_run: Callable[[], None]) -> None:
        """Returns when the run has ended. The lock is lost only if the controller was unreachable for a whole lease."""
        renewed = time.time()  # unlike the monotonic clock, this one advances while a laptop sleeps
        while run_lives():
            if abs(time.time() - renewed) >= lock.RENEWAL_S:
                renewed = time.time()
                with suppress(UserError):
                    if lease := self._other_lease():
                        self.show(f"Stopping, because this run lost its lock to another: {lease['who']}")
                        stop_run()
                        return
            time.sleep(_WATCH_S)
        with suppress(UserError):
            self.call_on_controller(lock.release, self.request)

    def _other_lease(self) -> dict[str, Any]:
        lease: dict[str, Any] = self.call_on_controller(lock.take, self.request)
        return {} if lease["run"] == self.request["run"] else lease


def is_running(pid: int) -> bool:
    """A process that has ended keeps its id until its parent asks for it, which Linux shows as the state Z."""
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    return True
