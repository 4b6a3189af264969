"""Hold a set of ports as an integer with one bit for each port, so that one pass through the rules covers them all."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gpufleet.errors import UserError

EVERY_PORT = (1 << 65536) - 1


@dataclass(frozen=True)
class Ports:
    first: int
    last: int
    protocol: str = "tcp"

    @classmethod
    def parse(cls, text: str) -> Ports:
        if found := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(tcp|udp))?", text):
            ports = cls(int(found[1]), int(found[2] or found[1]), found[3] or "tcp")
            if 0 < ports.first <= ports.last < 65536:
                return ports
        raise UserError(f"{text!r} is not a port. Write it like 8080/tcp or 5000-5010/udp.")

    @property
    def bits(self) -> int:
        return bits_of([(self.first, self.last)])

    def __str__(self) -> str:
        return f"{self.first}{f'-{self.last}' if self.last > self.first else ''}/{self.protocol}"


def bits_of(ranges: Iterable[Iterable[int]]) -> int:
    bits = 0
    for first, last in ranges:
        bits |= (1 << last + 1) - (1 << first)
    return bits


def ranges_of(bits: int) -> list[list[int]]:
    return [[run.start(), run.end() - 1] for run in re.finditer("1+", f"{bits:b}"[::-1])]
