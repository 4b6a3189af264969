"""Which processes use the simulated GPUs. Each holds a lock on a file, which ends with it however it dies."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from simulator.machine import ROOT

FOLDER = ROOT / "contexts"
MEMORY_MIB = 81559


class Context(NamedTuple):
    minor: int
    pid: int
    memory_mib: int


def prepare() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    FOLDER.chmod(0o1777)


def living() -> list[Context]:
    return [Context(*map(int, path.name.split("-"))) for path in sorted(FOLDER.glob("[0-9]*")) if _is_held(path)]


def create(minor: int, memory_mib: int) -> None:
    """Hold the memory for as long as this process lives. If it does not fit, MemoryError says who has the rest."""
    folder = os.open(FOLDER, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        others = [context for context in living() if context.minor == minor]
        if sum(context.memory_mib for context in others) + memory_mib > MEMORY_MIB:
            raise MemoryError(others)
        unlisted = FOLDER / f".{os.getpid()}"
        fcntl.flock(os.open(unlisted, os.O_CREAT | os.O_WRONLY, 0o644), fcntl.LOCK_EX)
        unlisted.rename(FOLDER / f"{minor}-{os.getpid()}-{memory_mib}")
    finally:
        os.close(folder)


def _is_held(path: Path) -> bool:
    with suppress(FileNotFoundError, PermissionError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        path.unlink()
    return False
