"""Build commands for firewalld, permanent and runtime. It is never reloaded, which would drop its runtime rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpufleet.common.tools import has_tool, output_of, run_tool
from gpufleet.system.firewall.routes import Route, is_within
from gpufleet.system.firewall.rules import Ports

NAME = "firewalld"
NFTABLES_TABLE = "inet firewalld"
IPTABLES_CHAIN = "INPUT_direct"  # only where it is set to work through iptables


def is_running() -> bool:
    return has_tool("firewall-cmd") and run_tool("firewall-cmd", "--state").exit_code == 0


def opening(ports: Ports, route: Route, zone: str) -> Iterator[list[str]]:
    """Only in the zone where the route arrives. On a login node, that is seldom the public one."""
    return _adding(zone or _zone_of(route), "port", str(ports))


def trusting(network: str) -> Iterator[list[str]]:
    return _adding("trusted", "source", network)


def _adding(zone: str, kind: str, entry: str) -> Iterator[list[str]]:
    for scope in (["--permanent"], []):  # in this order, because the next run skips a port that is open
        firewall = ["firewall-cmd", *scope, f"--zone={zone}"]
        if run_tool(*firewall, f"--query-{kind}={entry}").exit_code:
            yield [*firewall, f"--add-{kind}={entry}"]


def _zone_of(route: Route) -> str:
    zone, by_interface = "", ""
    for line in output_of("firewall-cmd", "--get-active-zones").splitlines():
        word, *members = line.split() or [""]
        if not line.startswith(" "):
            zone = word
        elif word == "sources:" and any(is_within(route.source, network) for network in _networks(members)):
            return zone
        elif word == "interfaces:" and route.interface in members:
            by_interface = zone
    return by_interface or output_of("firewall-cmd", "--get-default-zone").strip()


def _networks(sources: Sequence[str]) -> Iterator[str]:
    for source in sources:
        kind, _, name = source.partition(":")
        if kind == "ipset":
            yield from run_tool("firewall-cmd", f"--ipset={name}", "--get-entries").stdout.split()
        else:
            yield source
