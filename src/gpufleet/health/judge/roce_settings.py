"""Judge the MTU, PFC and ECN of the RoCE ports. This only warns, because the right values are the site's choice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpufleet.findings import Action, Finding, warn
from gpufleet.health.adapters import Port
from gpufleet.health.judge.rails import Rails

Value = tuple[int, ...]  # an MTU, or the priorities that something is on for


class _Setting(NamedTuple):
    name: str
    shown_by: str
    read: Callable[[Port], list[Value | None]]  # a bond has one for each cable

    def values(self, rails: Rails) -> list[tuple[str, Value]]:
        return [(port.name, value) for port in rails.ports for value in self.read(port) if value is not None]

    def usual(self, rails: Rails) -> Value | None:
        """In a tie the higher value wins, because a setting that was lost falls back to a lower one."""
        votes = Counter(value for _, value in self.values(rails))
        return max(votes, key=lambda value: (votes[value], len(value), value), default=None)

    def words(self, value: Value) -> str:
        numbers = ",".join(map(str, value))
        if self is _MTU:
            return numbers
        return f"on for priority {numbers}" if value else "off"


_MTU = _Setting("MTU", "ip link", lambda port: [(port.mtu,)] if port.mtu else [])
_PFC = _Setting("PFC", "dcb pfc show dev INTERFACE", lambda port: [cable.pfc_priorities for cable in port.cables])
_ECN = _Setting("ECN", "/sys/class/net/INTERFACE/ecn", lambda port: [cable.ecn_priorities for cable in port.cables])


def judge(rails: Rails, mtu: int, priority: int) -> Iterator[Finding]:
    """Compare with the inventory, or where that has no value, with the node's other ports."""
    for setting, stated in ((_MTU, mtu), (_PFC, priority), (_ECN, priority)):
        if stated:
            expected = f"expected {setting.words((stated,))}"
            odd = {name: value for name, value in setting.values(rails) if stated not in value}
        elif rails.wanted and (common := setting.usual(rails)) is not None:
            expected = f"but {setting.words(common)} on the node's other ports"
            odd = {name: value for name, value in setting.values(rails) if value != common}
        else:
            continue
        if not rails.has_enough_without(odd):
            for name, value in odd.items():
                summary = f"{name} has {setting.name} {setting.words(value)}, {expected}"
                yield warn("roce-config", summary, Action.FIX_CONFIG, f"See {setting.shown_by}, and the switch's port.")


def usual(rails: Rails) -> dict[str, str]:
    """The node's most common values as text, to compare with other nodes."""
    found = ((setting, setting.usual(rails)) for setting in (_MTU, _PFC, _ECN))
    return {setting.name: setting.words(value) for setting, value in found if value is not None}
