"""Put off compiling a regular expression. A short run on a healthy host needs few of those that it imports."""

from __future__ import annotations

import re
from typing import Any, cast


class _Uncompiled:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value


def on_first_use(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like re.compile, but a mistake shows only at the first use. Call its methods: re.sub() would refuse it."""
    return cast("re.Pattern[str]", _Uncompiled(pattern, flags))
