"""The collectives, over 32-bit integers. Each rank starts with one chunk for every rank."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

ELEMENT_BYTES = 4

_PERIOD = 251

Chunks = Sequence[bytes]
Exchange = Callable[[Chunks], Chunks]
Source = Callable[[int, int], bytes]  # the chunk that one rank holds for another


class Collective(NamedTuple):
    run: Callable[[Exchange, Chunks], Chunks]
    expected: Callable[[Source, int, range], Chunks]  # at a rank, among all the ranks
    redop: str
    crossings: int = 1  # how often the data crosses the network

    def bus_factor(self, ranks: int) -> float:
        return self.crossings * (ranks - 1) / ranks


def chunk(elements: int, owner: int, target: int) -> bytes:
    """Values are small, so that no sum carries into the next element."""
    values = ((position * (owner + 1) + target) % _PERIOD for position in range(_PERIOD))
    period = b"".join(value.to_bytes(ELEMENT_BYTES, "little") for value in values)
    return (period * (elements // _PERIOD + 1))[: elements * ELEMENT_BYTES]


def count_wrong(result: Chunks, expected: Chunks) -> int:
    return sum(
        sum(a != b for a, b in zip(memoryview(got).cast("I"), memoryview(wanted).cast("I")))
        for got, wanted in zip(result, expected)
        if got != wanted
    )


def _sum(chunks: Chunks) -> bytes:
    """One long integer adds all the elements at once."""
    return sum(int.from_bytes(each, "little") for each in chunks).to_bytes(len(chunks[0]), "little")


COLLECTIVES = {
    "all_reduce": Collective(
        lambda exchange, own: exchange([_sum(exchange(own))] * len(own)),
        lambda source, _, ranks: [_sum([source(owner, target) for owner in ranks]) for target in ranks],
        "sum",
        crossings=2,
    ),
    "all_gather": Collective(
        lambda exchange, own: exchange([own[0]] * len(own)),
        lambda source, _, ranks: [source(owner, 0) for owner in ranks],
        "none",
    ),
    "reduce_scatter": Collective(
        lambda exchange, own: [_sum(exchange(own))],
        lambda source, rank, ranks: [_sum([source(owner, rank) for owner in ranks])],
        "sum",
    ),
    "alltoall": Collective(
        lambda exchange, own: exchange(own),
        lambda source, rank, ranks: [source(owner, rank) for owner in ranks],
        "none",
    ),
}
