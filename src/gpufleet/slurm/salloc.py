"""Hold a job with salloc, without an open file for it. A campaign may have a thousand jobs at once.

The commands of all jobs read one pipe from this process, so they end when this process ends, even after `kill -9`.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Semaphore

# A thread holds it while it opens files or runs a tool. Many hosts allow a process only 1,024 open files.
USING_FILES = Semaphore(32)
COMMAND = ("sh", "-c", 'trap "exit 0" TERM; echo "allocated $SLURM_JOB_ID $$"; read -r _; exit 0')

_ALLOCATED = re.compile(r"^allocated ([0-9]+) ([0-9]+)\n", re.MULTILINE)
_POLL_S = 0.1


class Salloc:
    """`start` takes the streams, and starts salloc with COMMAND in a session of its own."""

    def __init__(self, start: Callable[..., subprocess.Popen[bytes]]) -> None:
        self.job_id = self._said = ""
        self._command_pid = self._bytes_read = 0
        with USING_FILES, tempfile.NamedTemporaryFile(prefix="gpufleet-salloc-", delete=False) as output:
            self._output = Path(output.name)
            try:
                self._process = start(stdin=_lifeline(), stdout=output, stderr=output)
            except BaseException:
                self._output.unlink()
                raise

    def is_waiting(self) -> bool:
        """Afterwards, there is either a `job_id` or an `error`."""
        has_ended = self._process.poll() is not None
        if not self.job_id and (size := self._output.stat().st_size) != self._bytes_read:
            with USING_FILES:
                self._said, self._bytes_read = self._output.read_text("utf-8", "replace"), size
            if found := _ALLOCATED.search(self._said):
                self.job_id, self._command_pid = found[1], int(found[2])
                self._output.unlink()
        return not (self.job_id or has_ended)

    @property
    def error(self) -> str:
        lines = self._said.strip().splitlines() or ["salloc exited without a message"]
        last = ([line for line in lines if "error:" in line] or lines)[-1]
        return last.removeprefix("salloc: ").removeprefix("error: ")

    def end(self, timeout_s: float) -> None:
        """The job is completed, or taken out of the queue."""
        if self.is_waiting():
            self._process.terminate()
        deadline = time.monotonic() + timeout_s
        while self._process.poll() is None and time.monotonic() < deadline:
            if not self.is_waiting():  # the job may have started just now
                self._end_command()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_S)
        self._process.kill()
        self._process.wait()
        self._output.unlink(missing_ok=True)

    def _end_command(self) -> None:
        with suppress(ProcessLookupError):
            if self._command_pid and os.getsid(self._command_pid) == self._process.pid:  # or the pid is another's now
                os.kill(self._command_pid, signal.SIGTERM)


@cache
def _lifeline() -> int:
    """The end to read from. The other end stays open here, and no child process inherits it."""
    return os.pipe()[0]
