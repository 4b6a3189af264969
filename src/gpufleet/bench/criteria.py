"""Define what a figure is compared with, besides its peers: tolerance, floors, baseline and the links' rates."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpufleet.bench.capacity import Wiring
from gpufleet.errors import UserError

DEFAULT_TOLERANCE = 0.12
ANY_HARDWARE = ""


@dataclass(frozen=True)
class Floor:
    """The least that a test must reach. A field that is left empty matches every run."""

    test: str
    bytes_s: float
    hardware: str = ""
    nodes: int = 0
    ranks: int = 0
    filesystem: str = ""

    def __post_init__(self) -> None:
        if not 0 < self.bytes_s < math.inf:
            raise UserError(f"The floor for {self.test} is {self.bytes_s!r}. Make it a number above 0.")


@dataclass(frozen=True)
class Criteria:
    tolerance: float = DEFAULT_TOLERANCE  # a figure is slow when it is more than this share below what is expected
    floors: tuple[Floor, ...] = ()
    baseline: Mapping[str, float] = field(default_factory=dict)  # bytes a second, by the name of the comparison
    wiring: Mapping[str, Wiring] = field(default_factory=dict)  # by the name of the profile, or for ANY_HARDWARE

    def __post_init__(self) -> None:
        for name, figure in self.baseline.items():
            if not 0 < figure < math.inf:
                raise ValueError(f"{name} is {figure}")
        if not 0 < self.tolerance < 1:
            raise UserError(f"The tolerance is {self.tolerance!r}. Make it a share between 0 and 1, like 0.12.")

    def wiring_of(self, hardware: str) -> Wiring | None:
        return self.wiring.get(ANY_HARDWARE) or self.wiring.get(hardware.partition("/")[0])
