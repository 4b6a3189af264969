"""Judge what a RoCE port needs besides its link: an address, and all the cables of its bond."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from gpufleet.findings import Action, Finding, fail, warn
from gpufleet.health.adapters import Port
from gpufleet.health.judge.rails import Rails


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
