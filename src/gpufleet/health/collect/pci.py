"""Read the switches and the NVIDIA GPUs on the PCI bus. It shows a GPU even if the driver cannot start it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from operator import eq
from pathlib import Path
from typing import NamedTuple

_NVIDIA = "0x10de"
_DISPLAY_CLASSES = "0x03"  # an NVSwitch is a bridge (0x06), and a card's audio function is 0x04
_COMPUTE_CLASS = "0x0302"  # a GPU with no screen output
_BRIDGE_OR_DEVICE = re.compile(r"pci\w+:\w\w|\w+:\w\w:\w\w\.\d")
_SWITCH_DEPTH = 3  # a host bridge, a root port, and the upstream port of a switch
_EXTENDED_CAPABILITIES = range(0x100, 0x1000, 8)  # where they start, and as many as can fit
_ACS = 0x000D


class PciGpu(NamedTuple):
    address: str
    must_be_listed: bool  # by nvidia-smi. A display card that NVIDIA's driver does not use is not listed
    is_for_computing: bool


def gpus_on_the_bus(sysfs: Path) -> Iterator[PciGpu]:
    for device in sorted(sysfs.glob("bus/pci/devices/*")):
        with suppress(OSError):
            if (device / "vendor").read_text().strip() != _NVIDIA:
                continue
            kind, link = (device / "class").read_text(), device / "driver"
            driver = link.readlink().name if link.is_symlink() else ""
            is_for_a_guest = "vfio" in driver or driver == "pci-stub" or (device / "physfn").is_symlink()
            if kind.startswith(_DISPLAY_CLASSES) and not is_for_a_guest:
                is_for_computing = kind.startswith(_COMPUTE_CLASS)
                yield PciGpu(device.name, is_for_computing or driver == "nvidia", is_for_computing)


def route_to(device: Path) -> list[str]:
    """The addresses from the host bridge down to the device. They are its parent folders in sysfs."""
    return [name for name in device.resolve().parts if _BRIDGE_OR_DEVICE.fullmatch(name)]


def bridges_between(one: list[str], other: list[str]) -> list[str]:
    """The bridges between two routes. Empty if they share no switch, because traffic then passes the CPU anyway."""
    shared = sum(map(eq, one, other))
    return [*one[shared:-1], *other[shared:-1]] if shared >= _SWITCH_DEPTH else []


def acs_control(bridge: Path | str) -> int:
    """The register that lspci shows as ACSCtl, or 0. Config space is slow, so only the headers are read."""
    offset = _EXTENDED_CAPABILITIES.start
    with suppress(OSError), FileIO(f"{bridge}/config") as config:
        for _ in _EXTENDED_CAPABILITIES:
            capability = os.pread(config.fileno(), 8, offset)
            header = int.from_bytes(capability[:4], "little")
            if header & 0xFFFF == _ACS:
                return int.from_bytes(capability[6:], "little")
            offset = (header >> 20) & 0xFFC
            if offset < _EXTENDED_CAPABILITIES.start:
                break
    return 0
