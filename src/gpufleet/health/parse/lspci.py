"""Parse `lspci`, with any of -n, -D and -v."""

from __future__ import annotations

import re

from gpufleet.health.devices import PciDevice

DEVICE = (
    r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7]) ((?:[0-9a-f]{4}|\w[^:\n]{0,60}[a-z\]]|[A-Z]{3,5}): \S.*)"
)

_DEVICE = re.compile(DEVICE)


def devices(text: str) -> list[PciDevice]:
    """A device that does not answer reads as all ones, and so has revision ff and header type 7f."""
    found: dict[str, PciDevice] = {}
    address = ""
    for line in text.splitlines():
        if heading := _DEVICE.match(line):
            address = f"{heading[1] or '0000'}:{heading[2]}"
            found.setdefault(address, PciDevice(address, heading[3]))
        if not address:
            continue
        if "(rev ff)" in line or "Unknown header type 7f" in line:
            found[address] = found[address]._replace(no_answer_line=line)
        elif line.startswith("LnkCap:"):
            found[address] = found[address]._replace(link_capability=line)
        elif line.startswith("LnkSta:"):
            found[address] = found[address]._replace(link_status=line)
    return list(found.values())
