"""Start a tool with posix_spawn, and read its output.

subprocess does more, but on Python 3.9 it forks the whole agent for each tool, which doubles the CPU of the checks.
"""

from __future__ import annotations

import os
import select
import signal
import time
from collections.abc import Sequence
from subprocess import TimeoutExpired

_CHUNK_BYTES = 65536
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.001, 0.05


class Spawned:
    """It acts like a Popen in a process group of its own, with no input, and with pipes for its output."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.returncode: int | None = None
        self._name = argv[0]
        (stdout, to_stdout), (stderr, to_stderr) = os.pipe(), os.pipe()
        self.stdin, self.stdout, self.stderr = None, os.fdopen(stdout, "rb", 0), os.fdopen(stderr, "rb", 0)
        actions = [
            (os.POSIX_SPAWN_DUP2, to_stdout, 1),
            (os.POSIX_SPAWN_DUP2, to_stderr, 2),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        ]
        try:
            self.pid = os.posix_spawnp(
                argv[0], list(argv), os.environb, file_actions=actions, setpgroup=0, setsigdef=_IGNORED_BY_PYTHON
            )
        except BaseException:
            self.stdout.close()
            self.stderr.close()
            raise
        finally:
            os.close(to_stdout)
            os.close(to_stderr)

    def communicate(self, _input: bytes, timeout: float) -> tuple[bytes, bytes]:
        deadline, open_pipes = time.monotonic() + timeout, select.poll()
        chunks: dict[int, list[bytes]] = {self.stdout.fileno(): [], self.stderr.fileno(): []}
        for pipe in chunks:
            open_pipes.register(pipe, select.POLLIN)
        left = len(chunks)
        while left:
            if (left_s := deadline - time.monotonic()) <= 0:
                raise TimeoutExpired(self._name, timeout)
            for pipe, _ in open_pipes.poll(left_s * 1000):
                chunks[pipe].append(chunk := os.read(pipe, _CHUNK_BYTES))
                if not chunk:
                    open_pipes.unregister(pipe)
                    left -= 1
        self.stdout.close()
        self.stderr.close()
        self.wait(deadline - time.monotonic())
        stdout, stderr = map(b"".join, chunks.values())
        return stdout, stderr

    def poll(self) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def wait(self, timeout: float) -> int:
        deadline, pause_s = time.monotonic() + timeout, _FIRST_PAUSE_S
        while (code := self.poll()) is None:
            if time.monotonic() >= deadline:
                raise TimeoutExpired(self._name, timeout)
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        return code
