"""The cluster's lines for /etc/hosts."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping

from gpufleet.hostlist import natural_key


def hosts_lines(addresses: Mapping[str, str]) -> str:
    """A host that the inventory gives no IP address is left to DNS."""
    return "\n".join(
        " ".join(dict.fromkeys([addresses[host], host, host.partition(".")[0]]))
        for host in sorted(addresses, key=natural_key)
        if _is_reachable_address(addresses[host]) and host != addresses[host]
    )


def _is_reachable_address(text: str) -> bool:
    try:
        return not ipaddress.ip_address(text).is_loopback
    except ValueError:
        return False
