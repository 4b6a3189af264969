"""Read the ports from /sys/class/infiniband, or from a copy of it.

A pass reads hundreds of files. So paths are strings and `os` reads them, at less than half the cost of pathlib.
"""

# ruff: noqa: PTH110, PTH112, PTH114, PTH208
from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

from gpufleet.common.hostlist import natural_key
from gpufleet.health import counters
from gpufleet.health.adapters import Port
from gpufleet.health.parse import infiniband, roce

_STATE_FILES = ("state", "phys_state", "rate", "link_layer")
_PAGE_BYTES = 4096  # the most that a file in sysfs holds
_IWARP = "RNIC"  # also runs on Ethernet, but needs no GID


def read_states(adapters: Path) -> tuple[Port, ...]:
    """The ports without their counters, because each counter that is read is a call to the firmware."""
    found = []
    for adapter in names_in(adapters):
        for number in names_in(f"{adapters}/{adapter}/ports"):
            folder = f"{adapters}/{adapter}/ports/{number}"
            values = {name: text for name in _STATE_FILES if (text := read(folder, name))}
            found.append(infiniband.port(f"{adapter}/{number}", values))
    return tuple(sorted(found, key=lambda port: natural_key(port.name)))


def read_ports(adapters: Path) -> tuple[Port, ...]:
    return tuple(_in_full(port, adapters) for port in read_states(adapters))


def names_in(folder: Path | str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def read(folder: Path | str, name: str) -> str:
    """Empty if it cannot be read: not every adapter has every file, and some fail while the link is down."""
    try:
        file = os.open(f"{folder}/{name}", os.O_RDONLY)
        try:
            return os.read(file, _PAGE_BYTES).decode(errors="replace").strip()
        finally:
            os.close(file)
    except OSError:
        return ""


def _in_full(port: Port, adapters: Path) -> Port:
    adapter, folder = f"{adapters}/{port.adapter}", f"{adapters}/{port.name.replace('/', '/ports/')}"
    is_virtual = os.path.islink(f"{adapter}/device/physfn")
    found = _numbers(f"{folder}/counters", counters.FULL_AT)
    if not (port.is_roce and port.is_up) or read(adapter, "node_type").endswith(_IWARP):
        return replace(port, counters=found, is_virtual_function=is_virtual)
    if counters.LINK_DOWNED not in found:  # soft-RoCE has no counters/
        found |= _numbers(f"{folder}/hw_counters", [counters.LINK_DOWNED])
    found |= _numbers(f"{folder}/counters", counters.PACKETS)
    found |= _numbers(f"{folder}/hw_counters", (*counters.LOSS, counters.CORRUPT, *counters.CONGESTION))
    address, interface = _address(folder)
    return replace(port, counters=found, address=address, interface=interface, is_virtual_function=is_virtual)


def _numbers(folder: str, names: Iterable[str]) -> dict[str, int]:
    return {name: int(text) for name in names if (text := read(folder, name)).isdecimal()}


def _address(folder: str) -> tuple[str | None, str]:
    """The first usable address, and its interface. The GID table has 256 entries, with gaps."""
    if not os.path.isdir(f"{folder}/gid_attrs"):
        return None, ""
    first_interface = ""
    for index in takewhile(lambda index: os.path.exists(f"{folder}/gids/{index}"), count()):
        kind = read(folder, f"gid_attrs/types/{index}")
        if kind == "RoCE v2" and (address := roce.address(read(folder, f"gids/{index}"))):
            return address, read(folder, f"gid_attrs/ndevs/{index}")
        if kind and not first_interface:
            first_interface = read(folder, f"gid_attrs/ndevs/{index}")
    return "", first_interface
