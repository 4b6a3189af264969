"""Build commands for ufw. Each takes effect at once, and is permanent."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from contextlib import suppress

from gpufleet.common.tools import has_tool, output_of, run_tool
from gpufleet.system.firewall.routes import Route
from gpufleet.system.firewall.rules import Ports

NAME = "ufw"
NFTABLES_TABLE = None  # it works through iptables
IPTABLES_CHAIN = "ufw-before-input"


def is_running() -> bool:
    return has_tool("ufw") and run_tool("ufw", "status").stdout.startswith("Status: active")


def opening(ports: Ports, route: Route, zone: str) -> Iterator[list[str]]:
    """Only on the interface where the route arrives. ufw has no zones."""
    numbers = str(ports).partition("/")[0].replace("-", ":")
    if route.interface:
        return _adding(f"allow in on {route.interface} to any port {numbers} proto {ports.protocol}")
    return _adding(f"allow {numbers}/{ports.protocol}")


def trusting(network: str) -> Iterator[list[str]]:
    with suppress(ValueError):  # ufw says what is wrong with it
        parsed = ipaddress.ip_network(network, strict=False)
        network = str(parsed if parsed.num_addresses > 1 else parsed.network_address)
    return _adding(f"allow from {network}")


def _adding(rule: str) -> Iterator[list[str]]:
    """`rule` is written as ufw lists it."""
    added = [line.partition(" comment ")[0] for line in output_of("ufw", "show", "added").splitlines()]
    if f"ufw {rule}" not in added:
        yield ["ufw", *rule.split(), "comment", "gpufleet"]
