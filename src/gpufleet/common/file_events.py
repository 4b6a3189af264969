"""Sleep until a file or a folder changes, with Linux's inotify."""

from __future__ import annotations

import ctypes
import os
import select
from contextlib import suppress
from pathlib import Path

WRITTEN_OR_REPLACED = 0x002 | 0x004 | 0x400 | 0x800  # IN_MODIFY, IN_ATTRIB, IN_DELETE_SELF and IN_MOVE_SELF
NAMES_CHANGED = 0x040 | 0x080 | 0x100 | 0x200  # IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE

_BUFFER_BYTES = 65536


class FileEvents:
    """Watch first, then read, then wait: so a change while you read ends the wait at once."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._inotify = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, path: str | Path, events: int) -> bool:
        """False if it is missing, or the host has reached its limit for inotify. Watching it again changes nothing."""
        return bool(self._libc.inotify_add_watch(self._inotify, os.fsencode(path), events) >= 0)

    def wait(self, timeout_s: float, *descriptors: int) -> None:
        """It also ends when one of the `descriptors` can be read."""
        waiting = select.poll()
        for descriptor in (self._inotify, *descriptors):
            if descriptor >= 0:
                waiting.register(descriptor, select.POLLIN)
        if waiting.poll(timeout_s * 1000):
            with suppress(OSError):  # none is left
                while os.read(self._inotify, _BUFFER_BYTES):
                    pass
