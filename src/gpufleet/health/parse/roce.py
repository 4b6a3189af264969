"""Parse a RoCE port's addresses from its GIDs, and its cable's counters from `ethtool -S`."""

from __future__ import annotations

import re
from collections.abc import Mapping

from gpufleet.common.patterns import on_first_use
from gpufleet.health import counters

_GID = r"(?:[0-9a-f]{4}:){7}[0-9a-f]{4}"
_NO_GID = ":".join(["0000"] * 8)
_LINK_LOCAL = "fe80:0000:0000:0000:"
_IPV4 = "0000:0000:0000:0000:0000:ffff:"
_GID_HEADING = on_first_use(r"DEV[ \t]+PORT[ \t]+INDEX")
_GID_ROW = on_first_use(rf"^(\S{{1,64}})[ \t]+(\d+)[ \t]+\d+[ \t]+({_GID})[ \t]+(?:[\d.]+[ \t]+)?v2\b", re.MULTILINE)
_WANTED = (counters.CABLE_DOWNED, counters.BAD_FRAMES, counters.BAD_SYMBOLS, counters.DISCARDS, *counters.PAUSES)
_COUNTER = re.compile(rf"\n[ \t]*({'|'.join(_WANTED)}):[ \t]+(\d+)(?!\S)")
_FIRST_CHANNEL = " ch0_"  # thousands of counters of the queues follow


def address(gid: str) -> str:
    """Empty for a GID that NCCL ignores: every port has a link-local one, with or without an address."""
    if not re.fullmatch(_GID, gid) or gid == _NO_GID or gid.startswith(_LINK_LOCAL):
        return ""
    if gid.startswith(_IPV4):
        return ".".join(map(str, bytes.fromhex(gid.removeprefix(_IPV4).replace(":", ""))))
    return gid


def gid_table(text: str) -> dict[str, str]:
    """The address of each RoCE port that show_gids lists, if it has one in every table. InfiniBand's are v1 only."""
    worst: dict[str, str] = {}
    for table in _GID_HEADING.split(text):
        addresses: dict[str, str] = {}
        for adapter, number, gid in _GID_ROW.findall(table):
            name = f"{adapter}/{number}"
            addresses[name] = addresses.get(name) or address(gid)
        worst |= {name: found for name, found in addresses.items() if worst.get(name) != ""}
    return worst


def statistics(text: str) -> dict[str, int]:
    end = text.find(_FIRST_CHANNEL)
    return {name: int(count) for name, count in _COUNTER.findall("\n" + (text if end < 0 else text[:end]))}


def pfc_priorities(found: Mapping[str, int]) -> tuple[int, ...] | None:
    """mlx5 lists the pauses of a priority only while PFC is on for it. None for other drivers."""
    if counters.BAD_FRAMES not in found:
        return None
    return tuple(priority for priority in range(8) if f"rx_prio{priority}_pause_duration" in found)
