"""Parse ports from ibstat, ibstatus, ibv_devinfo, `rdma link` or the files in /sys/class/infiniband."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

from gpufleet.common.patterns import on_first_use
from gpufleet.health.adapters import ETHERNET, INFINIBAND, Port
from gpufleet.health.parse import fields

_ADAPTER = on_first_use(r"CA \W(\S+)\W$|hca_id:\s+(\S+)$")
_PORT = on_first_use(r"Port (\d+):$|port:\s+(\d+)$")
_IBSTATUS_PORT = on_first_use(r"Infiniband device \W(.+)\W port (\d+) status:")
_RDMA_LINK = on_first_use(r"link (\S{1,64}/\d+):? ([^\n]{0,120}?)state (\w+) physical_state (\w+)")
_ERRORS = ("ibpanic:", "ibwarn:", "Fatal error:")
_SYSFS_NAMES = {"physical state": "phys_state", "phys state": "phys_state", "link layer": "link_layer"}
_OLD_LAYER_NAMES = {"IB": INFINIBAND}


def port(name: str, values: Mapping[str, str]) -> Port:
    """`values` are named as in sysfs. A state reads "4: ACTIVE" there, and "PORT_ACTIVE (4)" in ibv_devinfo."""
    state, physical_state = (
        text.rpartition(":")[2].partition("(")[0].strip()
        for text in (values.get("state", "unreadable"), values.get("phys_state", ""))
    )
    layer = values.get("link_layer", "")
    rate = fields.number(values.get("rate"))
    return Port(name, state.lower().removeprefix("port_"), physical_state, rate, _OLD_LAYER_NAMES.get(layer, layer))


def listing(text: str) -> tuple[list[Port], list[str]]:
    """The ports that are listed in full, and what is wrong with the listing."""
    blocks, problems = _blocks(text)
    whole = [port(name, values) for name, values in blocks if values.get("link_layer") and "state" in values]
    ports = _worst_of_each([*whole, *_rdma_links(text)])
    return list(ports.values()), problems + [f"{name} is cut off" for name, _ in blocks if name not in ports]


def _blocks(text: str) -> tuple[list[tuple[str, dict[str, str]]], list[str]]:
    blocks: list[tuple[str, dict[str, str]]] = []
    problems = []
    adapter, has_lost_a_heading = "", False
    for line in map(str.strip, text.splitlines()):
        if line.startswith(_ERRORS) and (blocks or line.startswith("ib")):
            problems.append(line)
        elif match := _ADAPTER.match(line):
            adapter = match[1] or match[2]
            blocks.append((adapter, {}))
        elif adapter and (match := _PORT.match(line)):
            if blocks[-1][0] == adapter:
                has_lost_a_heading |= "state" in blocks.pop()[1]
            blocks.append((f"{adapter}/{match[1] or match[2]}", {}))
        elif match := _IBSTATUS_PORT.match(line):
            blocks.append((f"{match[1]}/{match[2]}", {}))
        else:
            key, _, value = line.partition(":")
            key, value = _SYSFS_NAMES.get(key.lower(), key.lower()), value.strip()
            values = blocks[-1][1] if blocks else {key: ""}  # a line before any heading belongs to no port
            is_once_a_port = key == "phys_state" or (key == "state" and value.startswith("PORT_"))
            has_lost_a_heading |= is_once_a_port and key in values
            values.setdefault(key, value)
    if blocks and has_lost_a_heading:
        problems.append("the line that names a port is missing or damaged")
    return blocks, problems


def _rdma_links(text: str) -> Iterator[Port]:
    """Only InfiniBand ports have fields about their subnet before the state."""
    for name, subnet, state, physical_state in _RDMA_LINK.findall(text):
        yield Port(name, state.lower(), physical_state, None, INFINIBAND if subnet else ETHERNET)


def _worst_of_each(ports: Iterable[Port]) -> dict[str, Port]:
    """A paste may show a port twice: by two tools, at two times, or on two hosts. The worse state counts."""
    worst: dict[str, Port] = {}
    for each in ports:
        both = (worst.get(each.name, each), each)
        worst[each.name] = min(both, key=lambda one: (one.is_up, one.rate_gbps or math.inf))
    return worst
