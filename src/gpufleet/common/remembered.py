"""Read a file again only when it has changed, for a service that needs it all the time."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

Content = TypeVar("Content")

_SETTLED_S = 2  # a file's times are coarse, so a change right after another may not show in them


class Remembered(Generic[Content]):
    """Call it in place of `load`, whose result must never be changed. An error is not remembered."""

    def __init__(self, load: Callable[[Path], Content]) -> None:
        self._load = load
        self._known: dict[Path, tuple[object, Content]] = {}

    def __call__(self, path: Path) -> Content:
        try:
            status = path.stat()
        except OSError:
            return self._load(path)  # it says what is wrong
        stamp, known = (status.st_ino, status.st_size, status.st_ctime_ns), self._known.get(path)
        if known and known[0] == stamp:
            return known[1]
        is_settled = time.time() - status.st_ctime > _SETTLED_S
        content = self._load(path)
        if is_settled:
            self._known[path] = stamp, content
        return content
