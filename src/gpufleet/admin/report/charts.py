"""Compute the points, axes and cells of the page's charts and heat maps. The template draws them."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from gpufleet.bench.compare import Comparison, Result
from gpufleet.bench.pair_results import membership
from gpufleet.bench.runs import NCCL
from gpufleet.bench.verdicts import BenchmarkReport
from gpufleet.common import units
from gpufleet.common.axes import round_ticks
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import natural_key
from gpufleet.common.words import counted

WIDTH, HEIGHT = 480, 230
LEFT, RIGHT, TOP, BOTTOM = 70, 24, 12, 26
SHADES = 5  # of a slow pair, in a heat map

_MOST_LINES = 8  # the page has this many colours
_MOST_TICKS = 6
_ELEMENT_SIZE = re.compile(r", \d+ B an element")  # part of an unnamed test's variant; it grows with the ranks

_Curves = Mapping[str, Mapping[int, float]]  # bytes a second along the x axis, by the curve's name

_LARGEST_CELL, _SMALLEST_LABELLED_CELL, _WIDEST_MAP = 24, 9, 920
_LONGEST_LABEL = 24
_CHARACTER_WIDTH = 0.62  # in a monospaced font, as a share of its height


class Mark(NamedTuple):
    x: float
    y: float
    text: str


class Line(NamedTuple):
    name: str
    marks: list[Mark]


class Chart(NamedTuple):
    title: str
    lines: list[Line]
    x_ticks: list[Mark]
    y_ticks: list[Mark]


def by_size(comparisons: Sequence[Comparison]) -> Iterator[Chart]:
    """Yield a chart for each shape of run. Slow results get their own curve, which shows the sizes that are slow."""
    charts: dict[str, dict[str, dict[int, float]]] = defaultdict(dict)
    for comparison in sorted(comparisons, key=lambda comparison: comparison.kind.ranks):
        kind = comparison.kind
        curves = charts[", ".join(filter(None, (kind.shape, kind.hardware)))]
        name = comparison.name if kind.title in curves else kind.title
        for fine, label in ((True, name), (False, f"{name}, slow results")):
            curve = _median_curve(
                each for each in comparison.results if each.figure and comparison.is_fine(each) == fine
            )
            if len(curve) > 1:
                curves[label] = curve
    for title, curves in charts.items():
        yield from _charts(title, curves, units.size)


def _median_curve(results: Iterable[Result]) -> dict[int, float]:
    figures = grouped((point.size, point.bytes_s) for result in results for point in result.main_run.points)
    return {size: median(each) for size, each in figures.items() if size}


def by_node_count(comparisons: Sequence[Comparison]) -> Iterator[Chart]:
    """Yield a chart for each hardware, GPU count and size. Runs inside one node are far faster, and are left out."""
    charts: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for comparison in comparisons:
        kind = comparison.kind
        if kind.tool == NCCL and kind.nodes > 1 and comparison.typical:
            per_node = f"{counted(kind.ranks // kind.nodes, 'GPU')} a node"
            size = units.size(2 ** round(math.log2(kind.size)))  # some collectives round it to a multiple of the ranks
            curves = charts[", ".join(filter(None, (per_node, size, kind.hardware)))]
            name = kind.title if kind.test else f"{kind.title}, {_ELEMENT_SIZE.sub('', kind.variant)}"
            curves[name][kind.nodes] = comparison.typical
    for title, curves in charts.items():
        yield from _charts(title, {name: curve for name, curve in curves.items() if len(curve) > 1}, str)


def _charts(title: str, curves: _Curves, label: Callable[[int], str]) -> Iterator[Chart]:
    names = list(curves)
    for start in range(0, len(names), _MOST_LINES):
        yield _chart(title, {name: curves[name] for name in names[start : start + _MOST_LINES]}, label)


def _chart(title: str, curves: _Curves, label: Callable[[int], str]) -> Chart:
    """The x axis is logarithmic, and the y axis starts at zero."""
    along = sorted({x for curve in curves.values() for x in curve})
    levels = round_ticks(0, max(max(curve.values()) for curve in curves.values()))

    def mark(x: int, y: float, text: str) -> Mark:
        across = math.log(x / along[0]) / (math.log(along[-1] / along[0]) or 1)
        up = y / levels[-1]
        return Mark(
            round(LEFT + across * (WIDTH - LEFT - RIGHT), 1), round(TOP + (1 - up) * (HEIGHT - TOP - BOTTOM), 1), text
        )

    lines = [
        Line(name, [mark(x, curve[x], f"{name}, {label(x)}: {units.rate(curve[x])}") for x in sorted(curve)])
        for name, curve in curves.items()
    ]
    x_ticks: list[Mark] = []
    for tick in (mark(x, 0, label(x)) for x in reversed(along)):
        if not x_ticks or x_ticks[-1].x - tick.x >= (WIDTH - LEFT - RIGHT) / (_MOST_TICKS + 1):
            x_ticks.append(tick)
    y_ticks = [mark(along[0], level, units.rate(level) if level else "0") for level in levels]
    return Chart(title, lines, x_ticks, y_ticks)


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
