"""Work out what the kernel's rules do with a new connection, for all ports at once.

A set of ports is an integer with one bit for each port, so that one pass through the rules covers them all.
Some conditions cannot be evaluated. A port counts as open, or as closed, only if they make no difference to it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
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


@dataclass(frozen=True)
class Rule:
    verdict: str  # accept, drop, return, jump or goto
    target: str  # the chain to jump or go to
    ports: int  # those that it may match
    is_certain: bool

    @classmethod
    def under(cls, conditions: Iterable[int | None], verdict: str, target: str = "") -> Rule:
        """A condition is the set of ports that it matches, or None if it cannot be evaluated."""
        ports, is_certain = EVERY_PORT, True
        for condition in conditions:
            if condition is None:
                is_certain = False
            else:
                ports &= condition
        return cls(verdict, target, ports, is_certain)


@dataclass(frozen=True)
class PortStates:
    """A port is in both sets if the result depends on a condition that cannot be evaluated."""

    accepted: int
    dropped: int

    @property
    def open(self) -> int:
        return self.accepted & ~self.dropped

    @property
    def closed(self) -> int:
        return self.dropped & ~self.accepted


def condition(holds: bool | None) -> int | None:
    return None if holds is None else EVERY_PORT * holds


def is_new(states: Collection[str]) -> bool | None:
    """Whether a connection's first packet has one of conntrack's states. A site may have switched tracking off."""
    return "new" in states or (None if "untracked" in states else False)


def negated(ports: int | None) -> int | None:
    return None if ports is None else EVERY_PORT & ~ports


def port_states(chains: Mapping[str, Sequence[Rule]], first: str, policy: str) -> PortStates:
    ends = {"accept": 0, "drop": 0}

    def walk(chain: str, ports: int) -> int:
        """Returns the ports that the chain leaves undecided."""
        returned = 0
        for rule in chains[chain]:
            if not (matched := ports & rule.ports):
                continue
            if rule.is_certain:
                ports &= ~matched
            if rule.verdict in ends:
                ends[rule.verdict] |= matched
            elif rule.verdict == "jump":
                ports |= walk(rule.target, matched)
            else:
                returned |= walk(rule.target, matched) if rule.verdict == "goto" else matched
        return returned | ports

    undecided = walk(first, EVERY_PORT)
    ends[policy] |= undecided
    return PortStates(ends["accept"], ends["drop"])
