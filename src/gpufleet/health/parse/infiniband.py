"""Ports, from ibstat, ibstatus or the files in /sys/class/infiniband."""

from __future__ import annotations

import re
from collections.abc import Mapping

from gpufleet.health.adapters import Port
from gpufleet.health.parse import fields

_ADAPTER = re.compile(r"CA \W(\S+)\W$")
_PORT = re.compile(r"Port (\d+):$")
_IBSTATUS_PORT = re.compile(r"Infiniband device \W(.+)\W port (\d+) status:")
_ERRORS = ("ibpanic:", "ibwarn:", "Fatal error:")
_SYSFS_NAMES = {"physical state": "phys_state", "phys state": "phys_state", "link layer": "link_layer"}


def port(name: str, values: Mapping[str, str], counters: Mapping[str, int]) -> Port:
    """`values` are named as in sysfs, where a state reads "4: ACTIVE"."""
    state, physical_state = (
        values.get(key, "unreadable").rpartition(":")[2].strip() for key in ("state", "phys_state")
    )
    return Port(name, state.lower(), physical_state, fields.number(values.get("rate")), counters)


def listing(text: str) -> tuple[list[Port], list[str]]:
    """The ports that are listed in full, and what is wrong with the listing."""
    blocks: list[tuple[str, dict[str, str]]] = []
    problems = []
    adapter, physical_states = "", 0
    for line in map(str.strip, text.splitlines()):
        if line.startswith(_ERRORS) and (blocks or line.startswith("ib")):
            problems.append(line)
        elif match := _ADAPTER.match(line):
            adapter = match[1]
            blocks.append((adapter, {}))
        elif adapter and (match := _PORT.match(line)):
            if blocks[-1][0] == adapter:
                blocks.pop()
            blocks.append((f"{adapter}/{match[1]}", {}))
        elif match := _IBSTATUS_PORT.match(line):
            blocks.append((f"{match[1]}/{match[2]}", {}))
        else:
            key, _, value = line.partition(":")
            key = _SYSFS_NAMES.get(key.lower(), key.lower())
            physical_states += key == "phys_state"
            if blocks:
                blocks[-1][1].setdefault(key, value.strip())
    if blocks and physical_states > sum("phys_state" in values for _, values in blocks):
        problems.append("the line that names a port is missing or damaged")
    ports = {name: port(name, values, {}) for name, values in blocks if values.get("link_layer") and "state" in values}
    return list(ports.values()), problems + [f"{name} is cut off" for name, _ in blocks if name not in ports]
