"""Read the ports from /sys/class/infiniband, or from a copy of it."""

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

_PAGE_BYTES = 4096  # the most that a file in sysfs holds
_IWARP = "RNIC"  # also on Ethernet, and has no use for GIDs


def read_states(adapters: Path) -> tuple[Port, ...]:
    """Without the counters, each of which is a question to the firmware."""
    found = []
    for folder in adapters.glob("*/ports/*"):
        values = {name: text for name in ("state", "phys_state", "rate", "link_layer") if (text := read(folder, name))}
        found.append(infiniband.port(f"{folder.parents[1].name}/{folder.name}", values))
    return tuple(sorted(found, key=lambda port: natural_key(port.name)))


def read_ports(adapters: Path) -> tuple[Port, ...]:
    return tuple(_in_full(port, adapters) for port in read_states(adapters))


def read(folder: Path, name: str) -> str:
    """Empty if it cannot be read: not every adapter has every file, and some fail while the link is down."""
    try:
        file = os.open(f"{folder}/{name}", os.O_RDONLY)  # a pass reads hundreds, and open() costs twice as much
        try:
            return os.read(file, _PAGE_BYTES).decode(errors="replace").strip()
        finally:
            os.close(file)
    except OSError:
        return ""


def _in_full(port: Port, adapters: Path) -> Port:
    folder = adapters / port.name.replace("/", "/ports/")
    port = replace(port, is_virtual_function=(adapters / port.adapter / "device/physfn").is_symlink())
    found = _numbers(folder / "counters", counters.FULL_AT)
    if not (port.is_roce and port.is_up) or read(adapters / port.adapter, "node_type").endswith(_IWARP):
        return replace(port, counters=found)
    if counters.LINK_DOWNED not in found:  # soft-RoCE has no counters/
        found |= _numbers(folder / "hw_counters", [counters.LINK_DOWNED])
    found |= _numbers(folder / "counters", counters.PACKETS)
    found |= _numbers(folder / "hw_counters", (*counters.LOSS, counters.CORRUPT, *counters.CONGESTION))
    address, interface = _address(folder)
    return replace(port, counters=found, address=address, interface=interface)


def _numbers(folder: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: int(text) for name in names if (text := read(folder, name)).isdecimal()}


def _address(folder: Path) -> tuple[str | None, str]:
    """The first usable address, and its interface. The table has 256 places, and gaps."""
    if not (folder / "gid_attrs").is_dir():
        return None, ""
    first_interface = ""
    for index in takewhile(lambda index: (folder / f"gids/{index}").exists(), count()):
        kind = read(folder, f"gid_attrs/types/{index}")
        if kind == "RoCE v2" and (address := roce.address(read(folder, f"gids/{index}"))):
            return address, read(folder, f"gid_attrs/ndevs/{index}")
        if kind and not first_interface:
            first_interface = read(folder, f"gid_attrs/ndevs/{index}")
    return "", first_interface
