"""Find the physical interfaces of a RoCE port, below any VLAN or bond, and read their counters and settings."""

# Paths are strings for speed, as in adapters.py.
# ruff: noqa: PTH112, PTH208
from __future__ import annotations

import os
from dataclasses import replace

from gpufleet.common.process import ToolError
from gpufleet.health.adapters import Cable, Port
from gpufleet.health.collect.adapters import names_in, read
from gpufleet.health.collect.tools import ToolRunner
from gpufleet.health.parse import fields, roce
from gpufleet.health.settings import HealthSettings


class CableReader:
    """Make a new one for each pass. Once ethtool has hung or is missing, it is not run again in that pass."""

    def __init__(self, settings: HealthSettings, tools: ToolRunner) -> None:
        self.problem = ""
        self._tools = tools
        self._timeout_s = settings.timeout_s / 2  # the rest of the check needs time too
        self._adapters, self._net = f"{settings.sysfs}/class/infiniband", f"{settings.sysfs}/class/net"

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
                output = self._tools.run(["ethtool", "-S", name], self._timeout_s)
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
        return tuple(
            priority
            for priority in range(8)
            if all(read(folder, f"{role}/enable/{priority}") == "1" for role in ("roce_np", "roce_rp"))
        )
