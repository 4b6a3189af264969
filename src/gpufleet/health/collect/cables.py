"""Look under a RoCE port, through its VLAN and its bond, at the physical interfaces."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from gpufleet.health.adapters import Cable, Port
from gpufleet.health.collect.adapters import read
from gpufleet.health.collect.tools import Tools
from gpufleet.health.parse import fields, roce
from gpufleet.health.settings import Settings
from gpufleet.process import ToolError


class CableReader:
    """For one pass. Once ethtool has hung or is missing, it is not asked again."""

    def __init__(self, settings: Settings, tools: Tools) -> None:
        self.problem = ""
        self._tools = tools
        self._timeout_s = settings.timeout_s / 2  # the rest of the check needs time too
        self._sysfs = Path(settings.sysfs)
        self._net = self._sysfs / "class/net"

    def completed(self, port: Port) -> Port:
        if port.address == "" and self._stands_by(port):
            return replace(port, address=None)
        if not port.interface:
            return port
        cables = tuple(map(self._cable, sorted(self._lowest(port.interface))))
        return replace(port, mtu=fields.whole(read(self._net / port.interface, "mtu")), cables=cables)

    def _stands_by(self, port: Port) -> bool:
        """In a bond of separate adapters, only the active one has the address."""
        own = self._sysfs.glob(f"class/infiniband/{port.adapter}/device/net/*")
        return any(read(self._net / interface.name, "bonding_slave/state") == "backup" for interface in own)

    def _lowest(self, interface: str) -> set[str]:
        lower = [link.name.removeprefix("lower_") for link in (self._net / interface).glob("lower_*")]
        return {name for each in lower for name in self._lowest(each)} or {interface}

    def _cable(self, name: str) -> Cable:
        found = self._statistics(name)
        is_down = read(self._net / name, "operstate") == "down"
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
        """Those for which it both sends and heeds congestion notices. Only NVIDIA's own drivers show them."""
        folder = self._net / name / "ecn"
        if not folder.is_dir():
            return None
        return tuple(
            priority
            for priority in range(8)
            if all(read(folder, f"{role}/enable/{priority}") == "1" for role in ("roce_np", "roce_rp"))
        )
