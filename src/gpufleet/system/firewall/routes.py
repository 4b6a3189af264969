"""Find how other hosts' connections arrive here. It asks the kernel's routing table, and sends no packet."""

from __future__ import annotations

import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gpufleet.common.tools import has_tool, run_tool


@dataclass(frozen=True)
class Route:
    """A field is empty if it is not known."""

    source: str = ""
    destination: str = ""
    interface: str = ""


def routes_from(clients: Iterable[Sequence[str]]) -> list[Route]:
    """A client is a list: its name, and then addresses to use if the name does not resolve."""
    return list(dict.fromkeys(_route_from(next(_addresses_of(names), "")) for names in clients)) or [Route()]


def possible_routes(clients: Iterable[Sequence[str]], networks: Iterable[str]) -> list[Route]:
    """From each address of each client, and from each network. A host on several networks may use any of its own."""
    sources = [address for names in clients for address in list(_addresses_of(names)) or [""]] or [""]
    sources += _addresses_of(network.partition("/")[0] for network in networks)
    return [_route_from(address) for address in dict.fromkeys(sources)]


def is_within(address: str, network: str) -> bool | None:
    """None if the address or the network is not valid."""
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return None


def _addresses_of(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        with suppress(OSError, UnicodeError):
            yield socket.gethostbyname(name)


def _route_from(address: str) -> Route:
    answer = run_tool("ip", "-4", "route", "get", address).stdout if address and has_tool("ip") else ""
    found = re.search(r"\bdev (\S+).*\bsrc (\S+)", answer)
    return Route(address, found[2], found[1]) if found and found[1] != "lo" else Route(address)
