"""Run a tool with a time limit that holds even when the tool cannot be killed, and look at other processes."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gpufleet.common.light_typing import Any, NamedTuple
from gpufleet.common.spawned import Spawned

_GRACE_S = 0.5

TYPE_CHECKING = False  # see light_typing.py
if TYPE_CHECKING:
    Process = subprocess.Popen[bytes] | Spawned


class Output(NamedTuple):  # importing dataclasses would cost each host 6 ms
    exit_code: int
    stdout: str
    stderr: str


class ToolError(Exception):
    """The tool did not run to its end, so it has no exit code."""


class ToolMissingError(ToolError):
    """The tool could not be started."""


class ToolHungError(ToolError):
    """The tool ran out of time. While `process.poll()` is None, it is stuck in the kernel."""

    def __init__(self, message: str, process: Process) -> None:
        super().__init__(message)
        self.process = process


def run(
    argv: Sequence[str], timeout_s: float, stdin: str = "", env: Mapping[str, str] | None = None, **options: Any
) -> Output:
    """`options` are Popen's, such as `user`."""
    try:
        process = _start(argv, bool(stdin), env, options)
    except OSError as error:
        raise ToolMissingError(f"{argv[0]} cannot be run: {error.strerror}") from error
    try:
        stdout, stderr = process.communicate(stdin.encode(), timeout_s)
    except subprocess.TimeoutExpired:
        _abandon(process)
        raise ToolHungError(f"{argv[0]} gave no answer in {timeout_s:g} s", process) from None
    except BaseException:
        _abandon(process)
        raise
    return Output(process.wait(0), stdout.decode(errors="replace"), stderr.decode(errors="replace"))


def proc_files(name: str, proc: Path = Path("/proc")) -> Iterator[tuple[Path, bytes]]:
    """For each process, its folder in /proc and the content of the file `name` there."""
    for folder in proc.glob("[0-9]*"):
        with suppress(OSError):  # the process has just ended
            yield folder, (folder / name).read_bytes()


def _start(argv: Sequence[str], has_input: bool, env: Mapping[str, str] | None, options: Mapping[str, Any]) -> Process:
    if not has_input and env is None and not options:
        return Spawned(argv)
    pipe = subprocess.PIPE
    source = pipe if has_input else subprocess.DEVNULL
    return subprocess.Popen(
        argv, bufsize=0, stdin=source, stdout=pipe, stderr=pipe, env=env, start_new_session=True, **options
    )


def _abandon(process: Process) -> None:
    """A process in uninterruptible sleep outlives SIGKILL, so the wait is bounded too."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_S)
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe:
            with suppress(OSError):
                pipe.close()
