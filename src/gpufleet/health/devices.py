"""What the tools say about GPUs. A number is None where they give none."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

_BUSY_PERCENT = 10


@dataclass(frozen=True)
class Gpu:
    index: int
    address: str = ""  # spelt as in an Xid line, like 0000:5d:00
    minor: int | None = None  # the N of /dev/nvidiaN, by which Slurm knows it
    name: str = ""
    uuid: str = ""
    serial: str = ""
    utilization: int | None = None  # percent
    processes: int = 0
    pids: tuple[int, ...] = ()
    uses_mig: bool = False
    memory_used_mib: int | None = None
    memory_total_mib: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    pcie_width: int | None = None
    pcie_max_width: int | None = None
    uncorrectable_errors: int | None = None  # volatile: since the driver was loaded
    retired_pages: int | None = None
    flags: frozenset[str] = frozenset()  # the yes-or-no fields that say yes, by their XML names
    slowdowns: frozenset[str] = frozenset()  # the active reasons for lower clocks, like hw_slowdown
    recovery_action: str = ""
    fabric_state: str = ""
    fabric_status: str = ""
    errors: Mapping[str, str] = field(default_factory=dict)  # fields that hold an error in place of a value

    @property
    def is_busy(self) -> bool:
        return (self.utilization or 0) >= _BUSY_PERCENT

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.address})" if self.address else f"GPU {self.index}"


@dataclass(frozen=True)
class GpuListing:
    gpus: tuple[Gpu, ...]
    attached: int  # the driver's own count, which may be more than it lists
    driver_version: str = ""


@dataclass(frozen=True)
class NvLinks:
    gpu: int
    active: int
    inactive: int
    says_all_inactive: bool = False
    model: str = ""


@dataclass(frozen=True)
class DiagnosticResult:
    test: str
    gpu: str  # empty for a result of the whole node
    status: str  # pass, skip, warn or fail
    messages: tuple[str, ...] = ()


class UnreadableError(Exception):
    """A tool's output is cut off or damaged. The message says how."""
