"""Keep users' questions to a small share of the service's time.

Python runs one thread at a time, so each thread that works on a large answer delays every agent's report.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gpufleet.errors import UserError

_WAIT_S = 20
_PAUSE_PER_CPU_S = 9


class UsersTurns:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._free_at = 0.0

    @contextmanager
    def taken(self) -> Iterator[None]:
        """One at a time. The next one waits in proportion to the CPU that this one has used."""
        if not self._turn.acquire(timeout=_WAIT_S):
            raise UserError("gpufleet-controller is busy with other users' questions. Try again in a minute.")
        time.sleep(max(0, self._free_at - time.monotonic()))
        cpu_s = time.thread_time()
        try:
            yield
        finally:
            self._free_at = time.monotonic() + _PAUSE_PER_CPU_S * (time.thread_time() - cpu_s)
            self._turn.release()
