"""These classes hold what the tools report about GPUs. A number is None if the tool gives none."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpufleet.common.light_typing import NamedTuple

_BUSY_PERCENT = 10
_SLOWEST_WORKING_STATE = 2


@dataclass(frozen=True)
class Gpu:
    index: int
    address: str = ""  # spelt as in an Xid line, like 0000:5d:00
    minor: int | None = None  # the N of /dev/nvidiaN, by which Slurm knows it
    name: str = ""
    uuid: str = ""
    serial: str = ""
    utilization: int | None = None  # percent
    memory_utilization: int | None = None  # percent of the time in which its memory was read or written
    sm_clock_mhz: int | None = None
    processes: int = 0
    pids: tuple[int, ...] = ()
    uses_mig: bool = False
    memory_used_mib: int | None = None
    memory_total_mib: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    performance_state: int | None = None  # from 0, the fastest, to 15
    persistence_mode: str = ""
    ecc_mode: str = ""
    compute_mode: str = ""
    pcie_width: int | None = None
    pcie_max_width: int | None = None
    pcie_generation: int | None = None
    pcie_max_generation: int | None = None  # that both the GPU and the host can do
    pcie_replays: int | None = None  # since the last reset
    pcie_rollovers: int | None = None  # four replays in a row, after which the link is trained again
    uncorrectable_errors: int | None = None  # volatile: since the driver was loaded
    retired_pages: int | None = None
    flags: frozenset[str] = frozenset()  # the yes-or-no fields that say yes, by their XML names
    slowdowns: frozenset[str] = frozenset()  # the active reasons for lower clocks, like hw_slowdown
    recovery_action: str = ""
    fabric_state: str = ""
    fabric_status: str = ""
    fabric_health: Mapping[str, str] = field(default_factory=dict)  # by XML names, like route_unhealthy
    errors: Mapping[str, str] = field(default_factory=dict)  # fields that hold an error in place of a value

    @property
    def is_busy(self) -> bool:
        return (self.utilization or 0) >= _BUSY_PERCENT

    @property
    def saves_power(self) -> bool:
        """Then it may slow down and narrow its PCIe link."""
        return (self.performance_state or 0) > _SLOWEST_WORKING_STATE

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.address})" if self.address else f"GPU {self.index}"


class GpuListing(NamedTuple):
    gpus: tuple[Gpu, ...]
    attached: int  # the driver's own count, which may be more than it lists
    driver_version: str = ""
    is_whole: bool = True  # False for an excerpt, in which GPUs or their fields may be missing


class NvLinks(NamedTuple):
    gpu: int
    active: int
    inactive: int
    says_all_inactive: bool = False
    model: str = ""


class PciDevice(NamedTuple):
    address: str  # like 0000:5d:00.0
    description: str
    no_answer_line: str = ""  # the line that shows that the device does not answer
    link_capability: str = ""
    link_status: str = ""


class DiagnosticError(NamedTuple):
    message: str
    number: int | None = None  # DCGM's error id, which only its JSON gives, in newer releases
    severity: int | None = None


class DiagnosticResult(NamedTuple):
    test: str
    gpu: str  # empty for a result of the whole node
    status: str  # pass, skip, warn or fail
    errors: tuple[DiagnosticError, ...] = ()


def typical(values: Iterable[float]) -> float:
    """The median, or the higher of the two middle values. The module `statistics` would cost the agent 1 MB."""
    ordered = sorted(values)
    return ordered[len(ordered) // 2]


class UnreadableError(Exception):
    """A tool's output is cut off or damaged. The message says how."""
