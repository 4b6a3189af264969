"""What the tools say about InfiniBand and RoCE ports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Port:
    name: str  # like mlx5_0/1
    state: str  # in lower case, like active or down
    physical_state: str
    rate_gbps: float | None
    counters: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_up(self) -> bool:
        return self.state in ("active", "active_defer")

    def __str__(self) -> str:
        """A port that is down reports a rate too, which means nothing."""
        if self.is_up:
            return f"{self.name} runs at {self.rate_gbps or 0:g} Gb/s"
        return f"{self.name} is {self.state} ({self.physical_state})"
