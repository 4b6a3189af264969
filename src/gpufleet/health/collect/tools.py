"""Run tools so that a hung one is never started a second time."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gpufleet.common import process

_SIGKILL_BIT = 1 << 8


class ToolStuckError(process.ToolError):
    """The tool waits in the kernel, where not even SIGKILL ends it."""


class ToolRunner:
    def __init__(self) -> None:
        self._stuck: dict[tuple[str, ...], subprocess.Popen[bytes]] = {}

    def run(self, argv: Sequence[str], timeout_s: float) -> process.Output:
        key = tuple(argv)
        if key not in self._stuck or self._stuck[key].poll() is not None:
            self._stuck.pop(key, None)
            try:
                return process.run(argv, timeout_s)
            except process.ToolHungError as error:
                if error.process.poll() is not None:
                    raise
                self._stuck[key] = error.process
        raise ToolStuckError(f"{argv[0]} hangs, and cannot be killed")


def processes_named(name: str, proc: Path = Path("/proc")) -> Iterator[Path]:
    for folder in proc.glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            if (folder / "comm").read_bytes() == f"{name}\n".encode():
                yield folder


def survives_sigkill(folder: Path) -> bool:
    try:
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines() if ":" in line)
    except OSError:
        return False
    is_roots = status["Uid"].split()[0] == "0"  # a user could give any program that name
    return is_roots and status["State"].split()[0] == "D" and bool(int(status["ShdPnd"], 16) & _SIGKILL_BIT)
