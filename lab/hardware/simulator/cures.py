"""What ends each fault. The node keeps its faults on its disk, so that it can still have them after a reboot."""

from __future__ import annotations

import os
from enum import IntEnum
from pathlib import Path

_DISK = Path(os.environ.get("SIMULATED_DISK", "/var/lib"))
_INJECTED = _DISK / "simulated-faults"
_POWER_WAS_OFF = _DISK / "simulated-power-loss"  # the lab's BMC leaves this file


class Cure(IntEnum):
    """Each does all that the earlier ones do."""

    RESET = 1
    REBOOT = 2
    POWER_CYCLE = 3
    REPAIR = 4  # lab/lab clear


# A reboot ends all others.
CURES = {
    Cure.RESET: "xid119 sxid ecc row-remap-pending retired-page reset-required nvlink-down fabric-unhealthy",
    Cure.POWER_CYCLE: "stuck-gpu",
    Cure.REPAIR: """
        bad-arithmetic old-ecc row-remap-failed thermal-slowdown power-brake pcie-narrow dcgm-fail memory-missing
        site-check port-down port-slow port-errors roce-cable no-subnet-manager ecc-off driver-drift acs-on iommu-on
        slow-link slow-rail slow-disk cut-link nccl-hang nccl-on-sockets wrong-values
    """,
}


def remember(fault: str) -> None:
    if fault not in remaining():
        with _INJECTED.open("a") as file:
            file.write(f"{fault}\n")


def remaining() -> list[str]:
    return _INJECTED.read_text().split() if _INJECTED.exists() else []


def apply(cure: Cure) -> list[str]:
    """Returns the faults that this ends."""
    ended = [fault for fault in remaining() if _needed_by(fault) <= cure]
    if ended:
        _INJECTED.write_text("".join(f"{fault}\n" for fault in remaining() if fault not in ended))
    return ended


def apply_boot() -> None:
    apply(Cure.POWER_CYCLE if _POWER_WAS_OFF.exists() else Cure.REBOOT)
    _POWER_WAS_OFF.unlink(missing_ok=True)


def _needed_by(fault: str) -> Cure:
    name = fault.partition(":")[0]
    return next((cure for cure, names in CURES.items() if name in names.split()), Cure.REBOOT)
