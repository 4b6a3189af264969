"""Find the rails: the ports that carry the traffic of jobs, and not those for storage or those not in use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence, Sized

from gpufleet.common.light_typing import NamedTuple
from gpufleet.hardware import Hardware
from gpufleet.health.adapters import Port


class Rails(NamedTuple):
    """The good ports that the inventory names or that fit the profile. Without either, all that are up."""

    ports: tuple[Port, ...]
    wanted: int  # 0 if the inventory does not say

    @classmethod
    def of(cls, ports: Sequence[Port], expected: Hardware, named: Sequence[str] = ()) -> Rails:
        candidates = in_use(ports, named) if named else of_the_fabric(ports, expected)
        good = tuple(port for port in candidates if is_good(port, expected))
        return cls(good, len(candidates) if named else expected.ports)

    def has_enough_without(self, some: Sized) -> bool:
        """If so, those ports may be storage ports of the same rate."""
        return 0 < self.wanted <= len(self.ports) - len(some)


def is_good(port: Port, expected: Hardware) -> bool:
    """A rate that cannot be read does not count as slow."""
    return port.is_up and (port.rate_gbps is None or port.rate_gbps >= expected.port_rate_gbps)


def in_use(ports: Sequence[Port], named: Sequence[str]) -> list[Port]:
    """A name is an adapter's, like mlx5_0, or a port's, like mlx5_0/1."""
    return [port for port in ports if not named or port.name in named or port.adapter in named]


def of_the_fabric(ports: Sequence[Port], expected: Hardware) -> list[Port]:
    """The ports with the fabric's link layer, or all ports if that is not known."""
    layer = expected.link_layer or _likely_layer(ports, expected)
    return [port for port in ports if not layer or port.link_layer in (layer, "")]


def is_layer_certain(ports: Sequence[Port], expected: Hardware, were_good: Collection[str]) -> bool:
    """A profile without a link layer may count both, unless one layer alone has had enough ports in this boot."""
    fabric = of_the_fabric(ports, expected)
    return bool(expected.link_layer) or sum(port.name in were_good for port in fabric) >= expected.ports


def _likely_layer(ports: Sequence[Port], expected: Hardware) -> str:
    """The link layer of most good ports, if it has at least as many ports as the profile expects."""
    links = Counter(port.link_layer for port in ports if is_good(port, expected))
    if max(links.values(), default=0) < expected.ports:
        links.update(port.link_layer for port in ports if port.waits_for_subnet_manager)
    for layer, count in links.items():
        if 2 * count > sum(links.values()) and 0 < expected.ports <= sum(port.link_layer == layer for port in ports):
            return layer
    return ""
