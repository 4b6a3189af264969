"""Judge GPUDirect RDMA. This only warns: without it jobs still run, and usually all nodes have the same problem."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.findings import Action, Finding, warn
from gpufleet.health.adapters import GpuDirect


def judge(state: GpuDirect) -> Iterator[Finding]:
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
