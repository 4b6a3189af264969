"""These dataclasses hold what was read about InfiniBand and RoCE ports, and about GPUDirect RDMA."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

INFINIBAND, ETHERNET = LINK_LAYERS = ("InfiniBand", "Ethernet")


@dataclass(frozen=True)
class Cable:
    """A physical interface under a RoCE port. A bond has several. None means that the driver does not say."""

    name: str  # like ens1np0
    is_down: bool = False
    counters: Mapping[str, int] = field(default_factory=dict)
    pfc_priorities: tuple[int, ...] | None = None
    ecn_priorities: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Port:
    name: str  # like mlx5_0/1
    state: str  # in lower case, like active or down
    physical_state: str
    rate_gbps: float | None
    link_layer: str = ""
    counters: Mapping[str, int] = field(default_factory=dict)
    address: str | None = None  # for RoCE v2: empty if it has none, and None if that is not known or not needed
    interface: str = ""  # the one with the address, which may be a VLAN or a bond
    mtu: int | None = None
    cables: tuple[Cable, ...] = ()
    is_virtual_function: bool = False  # SR-IOV: on the host, it appears and disappears with its virtual machine

    @property
    def adapter(self) -> str:
        return self.name.partition("/")[0]

    @property
    def all_counters(self) -> tuple[Mapping[str, int], ...]:
        """Its own, and those of each of its cables."""
        return self.counters, *(cable.counters for cable in self.cables)

    @property
    def is_up(self) -> bool:
        return self.state in ("active", "active_defer")

    @property
    def is_roce(self) -> bool:
        return self.link_layer == ETHERNET

    @property
    def waits_for_subnet_manager(self) -> bool:
        """A port reaches these states only when its link works. Then the subnet manager must configure it."""
        return self.state in ("init", "initializing", "armed") and not self.is_roce

    def __str__(self) -> str:
        """A port that is down reports a rate too, which means nothing."""
        if self.is_up and self.rate_gbps is not None:
            return f"{self.name} runs at {self.rate_gbps:g} Gb/s"
        return f"{self.name} is {self.state}" + (f" ({self.physical_state})" if self.physical_state else "")


@dataclass(frozen=True)
class GpuDirect:
    """What lets the adapters reach the GPUs' memory, and what blocks them."""

    has_peermem: bool
    has_open_driver: bool
    kernel: tuple[int, ...]  # like (5, 14)
    redirecting_bridges: tuple[str, ...] = ()  # by ACS
    translated_devices: tuple[str, ...] = ()  # by the IOMMU

    DMA_BUF_KERNEL = (5, 12)

    @property
    def through(self) -> str:
        if self.has_open_driver and self.kernel >= self.DMA_BUF_KERNEL:
            return "DMA-BUF"
        return "nvidia_peermem" if self.has_peermem else ""

    @property
    def is_ready(self) -> bool:
        return bool(self.through) and not self.redirecting_bridges and not self.translated_devices
