"""Compute the points and axes of the page's charts. The template draws them."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from gpufleet.bench.compare import Comparison, Result
from gpufleet.bench.runs import NCCL
from gpufleet.common import units
from gpufleet.common.axes import round_ticks
from gpufleet.common.grouping import grouped
from gpufleet.common.words import counted

WIDTH, HEIGHT = 480, 230
LEFT, RIGHT, TOP, BOTTOM = 70, 24, 12, 26

_MOST_LINES = 8  # the page has this many colours
_MOST_TICKS = 6
_ELEMENT_SIZE = re.compile(r", \d+ B an element")  # part of an unnamed test's variant; it grows with the ranks

_Curves = Mapping[str, Mapping[int, float]]  # bytes a second along the x axis, by the curve's name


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
