"""Check for what NCCL needs to move data between a GPU and an adapter without the host's memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product

from gpufleet.findings import Action, Finding, warn
from gpufleet.health.adapters import LINK_LAYERS, GpuDirect
from gpufleet.health.collect import pci
from gpufleet.health.collect.adapters import read, read_states
from gpufleet.health.collect.live_host import Host
from gpufleet.health.judge.rails import Rails

_PEERMEM = ("module/nvidia_peermem", "kernel/mm/memory_peers/nv_mem", "kernel/mm/memory_peers/nv_mem_nc")  # as in NCCL
_ACS_REDIRECTS = 0b1100  # ReqRedir and CmpltRedir. SrcValid alone redirects nothing
_ACS_DIRECT_TRANSLATED = 0b1000000  # DirectTrans: set on purpose, for adapters that use ATS
_TRANSLATING = ("DMA", "DMA-FQ")


class GpuDirectProbe:
    def __init__(self, host: Host) -> None:
        self.state: GpuDirect | None = None  # None on a node that cannot use GPUDirect
        self._host, self._sysfs, self._procfs = host, host.sysfs, host.procfs
        self._devices = self._sysfs / "bus/pci/devices"
        self._route_to = cache(pci.route_to)  # devices do not move
        self._gpus: list[list[str]] = []

    def findings(self) -> Iterator[Finding]:
        self.state = self._look()
        if self.state:
            yield from _judge(self.state)

    def _look(self) -> GpuDirect | None:
        driver = read(self._procfs, "driver/nvidia/version")  # the gpus check reports a missing driver
        adapters = self._adapters() if driver else []
        if adapters and not self._gpus:
            self._gpus = self._find_gpus()
        if not (adapters and self._gpus):
            return None
        redirecting, translated = self._redirecting(self._gpus, adapters), self._translated([*self._gpus, *adapters])
        if (redirecting or translated) and self._needs_acs_and_iommu():
            redirecting = translated = ()
        return GpuDirect(
            has_peermem=any(read(self._sysfs, f"{module}/version") for module in _PEERMEM),
            has_open_driver="Open Kernel Module" in driver,
            kernel=tuple(map(int, re.findall(r"\d+", read(self._procfs, "sys/kernel/osrelease"))[:2])),
            redirecting_bridges=redirecting,
            translated_devices=translated,
        )

    def _adapters(self) -> list[list[str]]:
        """The PCI routes to the adapters. Software RoCE has none, and AWS's EFA reaches the GPUs in another way."""
        folder = self._sysfs / "class/infiniband"
        rails = Rails.of(read_states(folder), self._host.expected, self._host.settings.ports)
        names = {port.adapter for port in rails.ports if port.link_layer in LINK_LAYERS}
        return [route for name in names if (route := self._route_to(folder / name / "device"))]

    def _find_gpus(self) -> list[list[str]]:
        """The PCI routes to the GPUs. A card with a screen output may be a GeForce, which has no GPUDirect."""
        found = pci.gpus_on_the_bus(self._sysfs)
        return [pci.route_to(self._devices / gpu.address) for gpu in found if gpu.is_for_computing]

    def _redirecting(self, gpus: Sequence[list[str]], adapters: Sequence[list[str]]) -> tuple[str, ...]:
        bridges = {bridge for pair in product(gpus, adapters) for bridge in pci.bridges_between(*pair)}
        controls = {bridge: pci.acs_control(f"{self._devices}/{bridge}") for bridge in sorted(bridges)}
        return tuple(
            name for name, bits in controls.items() if bits & _ACS_REDIRECTS and not bits & _ACS_DIRECT_TRANSLATED
        )

    def _translated(self, routes: Sequence[list[str]]) -> tuple[str, ...]:
        devices = sorted({route[-1] for route in routes})
        return tuple(name for name in devices if read(self._devices, f"{name}/iommu_group/type") in _TRANSLATING)

    def _needs_acs_and_iommu(self) -> bool:
        """True for a virtual machine, and for NVIDIA's Grace, where GPUDirect needs special ACS settings."""
        if any(self._sysfs.glob("class/iommu/smmu*")):
            return True
        with suppress(OSError), (self._procfs / "cpuinfo").open() as cpus:
            return "hypervisor" in next((line for line in cpus if line.startswith("flags")), "").split()
        return False


def _judge(state: GpuDirect) -> Iterator[Finding]:
    """This only warns: without GPUDirect jobs still run, and usually all nodes have the same problem."""
    if not state.through:
        needed, running = (".".join(map(str, version)) for version in (state.DMA_BUF_KERNEL, state.kernel))
        driver = "open" if state.has_open_driver else "proprietary"
        yield warn(
            "gpudirect",
            "GPUDirect RDMA is missing, so NCCL copies through the host's memory",
            Action.FIX_CONFIG,
            "nvidia_peermem is not loaded. Run modprobe nvidia_peermem, and list it in /etc/modules-load.d.",
            f"Or use DMA-BUF: the open driver and Linux {needed}. This node has the {driver} one and Linux {running}.",
        )
    if state.redirecting_bridges:
        yield warn(
            "gpudirect",
            "ACS sends GPUDirect RDMA through the CPU, which slows or hangs it",
            Action.FIX_CONFIG,
            f"ACS redirects on the PCIe switch ports {', '.join(state.redirecting_bridges)}",
            "Turn it off in the BIOS, or at each boot with setpci -s ADDRESS ECAP_ACS+0x6.w=0000.",
        )
    if state.translated_devices:
        yield warn(
            "gpudirect",
            "The IOMMU translates addresses, which can break GPUDirect RDMA",
            Action.FIX_CONFIG,
            f"It translates for {', '.join(state.translated_devices)}",
            "Boot with iommu=pt.",
        )
