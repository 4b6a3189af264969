"""Compute the cells and labels of a pair test's heat map."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpufleet.bench.compare import Comparison, Result
from gpufleet.bench.groups import membership
from gpufleet.bench.verdicts import BenchmarkReport
from gpufleet.common.hostlist import natural_key

SHADES = 5

_LARGEST_CELL, _SMALLEST_LABELLED_CELL, _WIDEST_MAP = 24, 9, 920
_LONGEST_LABEL = 24
_CHARACTER_WIDTH = 0.62  # in a monospaced font, as a share of its height


class Cell(NamedTuple):
    row: int
    column: int
    text: str


class HeatMap(NamedTuple):
    comparison: Comparison
    hosts: list[str]
    labels: dict[int, str]
    cell_size: float
    font_size: float
    margin: int
    cells: dict[str, list[Cell]]  # by shade
    boundaries: list[int]
    is_notable: bool


def heat_maps(report: BenchmarkReport) -> Iterator[HeatMap]:
    group_of = membership(report.groups)
    for comparison in report.comparisons:
        if comparison.kind.is_pair_test and len(comparison.results) > 1:
            hosts = {host for result in comparison.results for host in result.hosts}
            ordered = sorted(hosts, key=lambda host: (group_of.get(host, len(report.groups)), natural_key(host)))
            yield _heat_map(comparison, ordered, group_of)


def _heat_map(comparison: Comparison, hosts: list[str], group_of: dict[str, int]) -> HeatMap:
    place = {host: index for index, host in enumerate(hosts)}
    cells = defaultdict(list)
    for result in comparison.results:
        one, other = result.hosts
        cells[_shade(comparison, result)].append(Cell(place[one], place[other], f"{one} - {other}: {result}"))
    cell_size = min(_LARGEST_CELL, _WIDEST_MAP // len(hosts) or _WIDEST_MAP / len(hosts))
    font_size = min(12, max(cell_size, _SMALLEST_LABELLED_CELL))
    every = -int(-font_size // cell_size)
    labels = {index: _shortened(host) for index, host in enumerate(hosts) if index % every == 0}
    margin = round(max(map(len, labels.values())) * font_size * _CHARACTER_WIDTH) + 10
    boundaries = [
        index for index in range(1, len(hosts)) if group_of.get(hosts[index]) != group_of.get(hosts[index - 1])
    ]
    return HeatMap(comparison, hosts, labels, cell_size, font_size, margin, cells, boundaries, set(cells) != {"fine"})


def _shade(comparison: Comparison, result: Result) -> str:
    if not result.figure:
        return "failed"
    if comparison.is_fine(result):
        return "fine"
    return f"slow{min(SHADES - 1, int((1 - result.figure / comparison.limit) * SHADES))}"


def _shortened(host: str) -> str:
    """Keep the end of a long name, because that is where host names differ."""
    return host if len(host) <= _LONGEST_LABEL else f"…{host[1 - _LONGEST_LABEL :]}"
