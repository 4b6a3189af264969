"""A measured figure beside its target."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str  # "x" for a ratio
    detail: str = ""  # the measurements behind a ratio
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self) -> str:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = ", ".join(f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None) or "none"
        verdict = "MISS" if self.missed else "ok"
        return f"{verdict:4}  {self.name}: {self.value:.3g} {self.unit} (target: {target})  {self.detail}".rstrip()


def seconds_of(argv: Sequence[str], exit_code: int = 0, **options: Any) -> float:
    """The time of a command, which must end as expected: a run that fails early would look fast."""
    start = time.monotonic()
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options)
    elapsed = time.monotonic() - start
    if done.returncode != exit_code:
        raise SystemExit(f"{' '.join(argv)} exited with {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return elapsed
