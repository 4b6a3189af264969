"""Read the ports from /sys/class/infiniband, or from a copy of it, and the cables of the RoCE ports.

A pass reads hundreds of files. So paths are strings and `os` reads them, at less than half the cost of pathlib.
"""

# ruff: noqa: PTH110, PTH112, PTH114, PTH208
from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

from gpufleet.common.files import names_in
from gpufleet.common.hostlist import natural_key
from gpufleet.common.process import ToolError
from gpufleet.health import counters
from gpufleet.health.adapters import Cable, Port
from gpufleet.health.collect.live_host import Host
from gpufleet.health.parse import fields, infiniband, roce

_STATE_FILES = ("state", "phys_state", "rate", "link_layer")
_PRIORITIES = tuple(map(str, range(8)))
_PAGE_BYTES = 4096  # the most that a file in sysfs holds
_IWARP = "RNIC"  # also runs on Ethernet, but needs no GID


def read_states(adapters: Path) -> tuple[Port, ...]:
    """The ports without their counters, because each counter that is read is a call to the firmware."""
    found = []
    for adapter in names_in(adapters):
        for number in names_in(f"{adapters}/{adapter}/ports"):
            values = _read_each(f"{adapters}/{adapter}/ports/{number}", _STATE_FILES)
            found.append(infiniband.port(f"{adapter}/{number}", values))
    return tuple(sorted(found, key=lambda port: natural_key(port.name)))


def read_ports(adapters: Path) -> tuple[Port, ...]:
    return tuple(_in_full(port, adapters) for port in read_states(adapters))


def read(folder: Path | str, name: str) -> str:
    """Empty if it cannot be read: not every adapter has every file, and some fail while the link is down."""
    return _read(f"{folder}/{name}")


def _read_each(folder: str, names: Iterable[str]) -> dict[str, str]:
    """The files that hold something. The folder is looked up once, because paths in sysfs are long."""
    try:
        opened = os.open(folder, os.O_RDONLY)
    except OSError:
        return {}
    try:
        return {name: text for name in names if (text := _read(name, opened))}
    finally:
        os.close(opened)


def _read(path: str, folder: int | None = None) -> str:
    try:
        file = os.open(path, os.O_RDONLY, dir_fd=folder)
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
    return {name: int(text) for name, text in _read_each(folder, names).items() if text.isdecimal()}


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


class CableReader:
    """Finds the physical interfaces of a RoCE port, below any VLAN or bond, and reads their counters and settings.

    Make a new one for each pass. Once ethtool has hung or is missing, it is not run again in that pass.
    """

    def __init__(self, host: Host) -> None:
        self.problem = ""
        self._host = host
        self._timeout_s = host.settings.timeout_s / 2  # the rest of the check needs time too
        self._adapters, self._net = f"{host.sysfs}/class/infiniband", f"{host.sysfs}/class/net"

    def completed(self, port: Port) -> Port:
        if port.address is None:
            return port
        names = self._cables_of(port)
        if names is None:
            return replace(port, address=None, interface="")
        if not port.address and port.is_virtual_function:
            port = replace(port, address=None)
        mtu = fields.whole(read(self._net, f"{port.interface}/mtu"))
        return replace(port, mtu=mtu, cables=tuple(map(self._cable, sorted(names))))

    def _cables_of(self, port: Port) -> set[str] | None:
        """None if this host need not give the port an address."""
        lowest = self._lowest(port.interface) if port.interface else set()
        try:
            own = set(os.listdir(f"{self._adapters}/{port.adapter}/device/net"))
        except OSError:  # software RoCE has no such folder
            return lowest
        is_in_a_container = not own or bool(lowest and not lowest & own)
        is_backup = not port.address and any(self._role_in_bond(name) == "backup" for name in own)
        if is_in_a_container or is_backup:
            return None
        return {name for name in lowest if name in own or self._role_in_bond(name)}  # no other bridge members

    def _role_in_bond(self, interface: str) -> str:
        return read(self._net, f"{interface}/bonding_slave/state")

    def _lowest(self, interface: str) -> set[str]:
        links = names_in(f"{self._net}/{interface}")
        lower = [link.removeprefix("lower_") for link in links if link.startswith("lower_")]
        return {name for each in lower for name in self._lowest(each)} or {interface}

    def _cable(self, name: str) -> Cable:
        found = self._statistics(name)
        is_down = read(self._net, f"{name}/operstate") == "down"
        return Cable(name, is_down, found, roce.pfc_priorities(found), self._ecn_priorities(name))

    def _statistics(self, name: str) -> dict[str, int]:
        if not self.problem:
            try:
                output = self._host.run("ethtool", "-S", name, timeout_s=self._timeout_s)
            except ToolError as error:
                self.problem = str(error)
            else:
                return roce.statistics(output.stdout)  # a virtual interface has none, and ethtool then fails
        return {}

    def _ecn_priorities(self, name: str) -> tuple[int, ...] | None:
        """The priorities for which it both sends and obeys congestion notices. Only NVIDIA's drivers show them."""
        folder = f"{self._net}/{name}/ecn"
        if not os.path.isdir(folder):
            return None
        sends, obeys = (_read_each(f"{folder}/{role}/enable", _PRIORITIES) for role in ("roce_np", "roce_rp"))
        return tuple(int(priority) for priority in _PRIORITIES if sends.get(priority) == obeys.get(priority) == "1")
