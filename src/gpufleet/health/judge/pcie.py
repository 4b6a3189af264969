"""Judge PCIe links. A slow link slows every job on the node, and the kernel logs nothing about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpufleet.common.patterns import on_first_use
from gpufleet.findings import Action, Finding, fail, warn
from gpufleet.hardware import Hardware
from gpufleet.health.devices import Gpu, PciDevice, typical

# Healthy links also count a few, for instance while they are trained at boot.
_MANY_REPLAYS, _MANY_ROLLOVERS = 1000, 10
_GPU = on_first_use(r"(?:3D|VGA compatible|Display) controller[^:]*: NVIDIA|030[02]: 10de:")
_ADAPTER = on_first_use(r"(?:Infiniband|Ethernet|Network) controller[^:]*: Mellanox|020[07]: 15b3:")
_NEEDED_BY_JOBS = on_first_use(
    r"NVIDIA|Mellanox|Non-Volatile memory|Infiniband|Processing accelerators|\b(?:10de|15b3):"
)
_LINK = on_first_use(r"Speed (?P<speed>\d+(?:\.\d+)?)GT/s[^,]*, Width x(?P<width>\d{1,2})")


def width(gpu: Gpu, peers: Sequence[Gpu], expected: Hardware) -> Iterator[Finding]:
    """An idle GPU may narrow its link, and some servers wire only half of a slot."""
    if gpu.pcie_width is None:
        return
    usual = gpu.pcie_max_width if gpu.is_busy else typical(peer.pcie_width or 0 for peer in peers)
    wanted = expected.pcie_width or usual or 0
    if gpu.pcie_width < wanted and (gpu.is_busy or not gpu.saves_power):
        summary = f"{gpu} has PCIe x{gpu.pcie_width} {'under load' if gpu.is_busy else 'at rest'}, expected x{wanted}"
        evidence = f"link width {gpu.pcie_width}x at {gpu.utilization or 0} % utilisation"
        if gpu.is_busy and expected.pcie_width:
            yield fail("pcie-width", summary, Action.REPAIR, evidence, soft=True)
        else:
            yield warn("pcie-width", summary, Action.NONE, evidence)


def generation(gpu: Gpu) -> Iterator[Finding]:
    """Each generation has half the speed of the next. An idle GPU goes down to the first."""
    if gpu.is_busy and not gpu.saves_power and 0 < (gpu.pcie_generation or 0) < (gpu.pcie_max_generation or 0):
        summary = f"{gpu} has PCIe generation {gpu.pcie_generation} under load, expected {gpu.pcie_max_generation}"
        evidence = f"at {gpu.utilization} % utilisation. If it stays so after a reboot, have the GPU reseated"
        yield warn("pcie-speed", summary, Action.NONE, evidence)


def replays(gpu: Gpu) -> Iterator[Finding]:
    if (gpu.pcie_replays or 0) >= _MANY_REPLAYS or (gpu.pcie_rollovers or 0) >= _MANY_ROLLOVERS:
        summary = f"{gpu} has had to send many PCIe packets again; if the count grows, have the GPU reseated"
        evidence = f"since its last reset: {gpu.pcie_replays or 0} replays, {gpu.pcie_rollovers or 0} rollovers"
        yield warn("pcie-replays", summary, Action.NONE, evidence)


def is_gpu(device: PciDevice) -> bool:
    return _GPU.match(device.description) is not None


def listed(devices: Sequence[PciDevice], expected: Hardware) -> Iterator[Finding]:
    """Judge the output of lspci. Bridges, NVSwitches and on-board chips often run below their maximum by design."""
    for device in devices:
        subject = f"{'GPU' if is_gpu(device) else 'PCI device'} {device.address}"
        evidence = device.description, "" if device.description in device.no_answer_line else device.no_answer_line
        if device.no_answer_line and _NEEDED_BY_JOBS.search(device.description):
            yield fail("pci", f"{subject} does not answer on the bus", Action.REBOOT, *evidence)
        elif device.no_answer_line:
            yield warn("pci", f"{subject} does not answer, or is switched off", Action.NONE, *evidence)
        elif device.address.endswith(".0") and (is_gpu(device) or _ADAPTER.match(device.description)):
            yield from _downgrade(device, subject, expected)


def _downgrade(device: PciDevice, subject: str, expected: Hardware) -> Iterator[Finding]:
    """lspci does not say whether a GPU is idle, so the link speed of a GPU is not judged."""
    status, capability = _LINK.search(device.link_status), _LINK.search(device.link_capability)
    if not status or status["width"] == "0":  # a virtual function has no link
        return
    by_design = is_gpu(device) and 0 < expected.pcie_width <= int(status["width"])
    for what in ("width",) if is_gpu(device) else ("width", "speed"):
        is_marked = device.link_status[status.end(what) :].removeprefix("GT/s").startswith(" (downgraded)")
        if not by_design and (is_marked or (capability and float(status[what]) < float(capability[what]))):
            summary = f"{subject} has a PCIe link below its full {what}; check whether its slot allows more"
            yield warn(f"pcie-{what}", summary, Action.NONE, device.link_capability, device.link_status)
