"""Judge what a RoCE port needs besides its link: an address, all cables of its bond, its settings and its traffic.

The MTU, PFC and ECN only warn, because the right values are the site's choice. So do packet loss and pauses, because
the cause may be a job, or anywhere on the path.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpufleet.findings import Action, Finding, fail, warn
from gpufleet.health import counters
from gpufleet.health.adapters import Port
from gpufleet.health.counters import Growth
from gpufleet.health.judge.rails import Rails

Value = tuple[int, ...]  # an MTU, or the priorities that something is on for

# A busy fabric, or a job that is killed, stays below these.
_FEWEST_EVENTS = 100
_PACKETS_PER_LOSS = 100_000
_SHORTEST_PAUSE_US = 100_000
_PAUSED_SHARE = 0.1

_FULL_PACKET_BITS = 4096 * 8
_PAUSES = {
    "rx": ("is slowed by pauses from its switch", "Look for a congested link, or for a node that sends pauses."),
    "tx": ("receives more than it can handle, and sends pauses", "Look at the adapter's PCIe link, and at ACS."),
}


def addresses(rails: Rails, had_one: Collection[str] = ()) -> Iterator[Finding]:
    """A flat network works without addresses, so a port fails only if it is needed and has lost its address."""
    lacking = [port for port in rails.ports if port.address == ""]
    others = [f"{port.name} has {port.address}" for port in rails.ports if port.address]
    is_needed = not rails.has_enough_without(lacking)
    for port in lacking:
        has_lost_it = port.name in had_one
        summary = f"{port.name} has {'lost its' if has_lost_it else 'no'} RoCE v2 address"
        evidence = (_give_an_address(port.interface), *others)
        if is_needed and rails.wanted and has_lost_it:
            yield fail("roce-address", summary, Action.FIX_CONFIG, *evidence, soft=True)
        elif is_needed or has_lost_it:
            yield warn("roce-address", summary, Action.FIX_CONFIG, *evidence)


def listed_addresses(by_port: Mapping[str, str]) -> Iterator[Finding]:
    """show_gids also lists the ports that are down."""
    for name, address in by_port.items():
        if not address:
            summary = f"{name} has no RoCE v2 address, which is normal only if it is not in use"
            yield warn("roce-address", summary, Action.FIX_CONFIG, _give_an_address())


def _give_an_address(interface: str = "") -> str:
    return f"Give {interface or 'its interface'} an IP address. NCCL falls back to a GID that cannot be routed."


def bonds(ports: Iterable[Port]) -> Iterator[Finding]:
    """The port stays active while one cable of its bond works."""
    for port in ports:
        for cable in port.cables:
            if cable.is_down and len(port.cables) > 1:
                evidence = f"{port.interface} runs over {', '.join(each.name for each in port.cables)}"
                yield warn("port-lost", f"{cable.name} is down, in the bond of {port.name}", Action.REPAIR, evidence)


def unchecked_cables(rails: Rails, problem: str) -> Iterator[Finding]:
    """This warns. With `unknown`, a missing package would keep a drained node from returning."""
    if problem and any(port.cables for port in rails.ports):
        summary = "Without ethtool, the cables and the pauses of the RoCE ports are not checked"
        yield warn("roce-config", summary, Action.FIX_CONFIG, problem)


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


def settings(rails: Rails, mtu: int, priority: int) -> Iterator[Finding]:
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


def usual_settings(rails: Rails) -> dict[str, str]:
    """The node's most common values as text, to compare with other nodes."""
    found = ((setting, setting.usual(rails)) for setting in (_MTU, _PFC, _ECN))
    return {setting.name: setting.words(value) for setting, value in found if value is not None}


def has_high_totals(port: Port) -> bool:
    """Whether any total is large enough to be worth watching."""
    totals = [total for source in port.all_counters for total in source.items()]
    events = sum(count for name, count in totals if name in (*counters.ALL_LOSS, counters.NOTICES_IGNORED))
    paused_us = sum(count for name, count in totals if name in counters.PAUSES)
    return events >= _FEWEST_EVENTS or paused_us >= _SHORTEST_PAUSE_US


def loss(port: Port, growth: Growth, of_cables: Sequence[Growth]) -> Iterator[Finding]:
    packets = _packets(port, growth)
    sources = (growth, *of_cables) if packets else (growth,)  # a cable's discards include those of TCP
    if sum(each.total(*counters.ALL_LOSS) for each in sources) >= max(_FEWEST_EVENTS, packets / _PACKETS_PER_LOSS):
        evidence = [line for each in sources for line in each.lines(*counters.ALL_LOSS, *counters.PACKETS)]
        advice = "Compare PFC and ECN here and on the switches, and look for drops in the switches' counters."
        yield warn("roce-loss", f"{port.name} loses RoCE packets", Action.NONE, *evidence, advice)


def _packets(port: Port, growth: Growth) -> float:
    """A port that does not count them is assumed to have been busy."""
    if any(name in growth.counts for name in counters.PACKETS):
        return growth.total(*counters.PACKETS)
    return (port.rate_gbps or 0) * 1e9 * growth.seconds / _FULL_PACKET_BITS


def pauses(name: str, growth: Growth) -> Iterator[Finding]:
    for way, (summary, advice) in _PAUSES.items():
        paused_us, counter = max((growth.counts[each], each) for each in counters.PAUSES if each.startswith(way))
        if paused_us >= max(_SHORTEST_PAUSE_US, _PAUSED_SHARE * growth.seconds * 1e6):
            evidence = f"{counter}: paused for {paused_us / 1e6:,.1f} s of the last {growth.seconds:,.0f} s"
            yield warn("roce-pause", f"{name} {summary}", Action.NONE, evidence, advice)


def congestion_control(port: Port, growth: Growth) -> Iterator[Finding]:
    if growth.total(counters.NOTICES_IGNORED) >= _FEWEST_EVENTS:
        summary = f"{port.name} ignores congestion notices, so ECN is probably off"
        yield warn("roce-config", summary, Action.FIX_CONFIG, *growth.lines(counters.NOTICES_IGNORED))
