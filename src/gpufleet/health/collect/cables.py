"""Look under a RoCE port, through its VLAN and its bond, at the physical interfaces."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from gpufleet.common.process import ToolError
from gpufleet.health.adapters import Cable, Port
from gpufleet.health.collect.adapters import read
from gpufleet.health.collect.tools import ToolRunner
from gpufleet.health.parse import fields, roce
from gpufleet.health.settings import HealthSettings


class CableReader:
    """For one pass. Once ethtool has hung or is missing, it is not asked again."""

    def __init__(self, settings: HealthSettings, tools: ToolRunner) -> None:
        self.problem = ""
        self._tools = tools
        self._timeout_s = settings.timeout_s / 2  # the rest of the check needs time too
        self._sysfs = Path(settings.sysfs)
        self._net = self._sysfs / "class/net"

    def completed(self, port: Port) -> Port:
        if port.address is None:
            return port
        names = self._cables_of(port)
        if names is None:
            return replace(port, address=None, interface="")
        if not port.address and port.is_virtual_function:
            port = replace(port, address=None)
        mtu = fields.whole(read(self._net / port.interface, "mtu"))
        return replace(port, mtu=mtu, cables=tuple(map(self._cable, sorted(names))))

    def _cables_of(self, port: Port) -> set[str] | None:
        """None if the port's address is not for this host to give."""
        lowest = self._lowest(port.interface) if port.interface else set()
        try:
            own = {each.name for each in (self._sysfs / "class/infiniband" / port.adapter / "device/net").iterdir()}
        except OSError:  # software RoCE has no such folder
            return lowest
        is_in_a_container = not own or bool(lowest and not lowest & own)
        is_backup = not port.address and any(self._role_in_bond(name) == "backup" for name in own)
        if is_in_a_container or is_backup:
            return None
        return {name for name in lowest if name in own or self._role_in_bond(name)}  # and not the rest of a bridge

    def _role_in_bond(self, interface: str) -> str:
        return read(self._net / interface, "bonding_slave/state")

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
