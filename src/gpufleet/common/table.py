"""Align rows of text in columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from math import inf

_GAP = "   "


def aligned(
    rows: Sequence[Sequence[str]], right: Collection[int] = (), max_widths: Mapping[int, int] | None = None
) -> list[str]:
    """Return one line for each row. `right` lists the columns that are aligned to the right, counted from 0.

    A cell does not widen its column if it is longer than the column's entry in `max_widths`, or if it is aligned to
    the left and ends its row. No cell is cut. A column without text is left out.
    """
    limits, widths = max_widths or {}, dict[int, int]()
    for row in rows:
        for column, cell in enumerate(row):
            if len(cell) <= limits.get(column, inf) and (column in right or any(row[column + 1 :])):
                widths[column] = max(widths.get(column, 0), len(cell))

    def padded(column: int, cell: str) -> str:
        return cell.rjust(widths.get(column, 0)) if column in right else cell.ljust(widths.get(column, 0))

    return [_GAP.join(filter(None, (padded(*each) for each in enumerate(row)))).rstrip() for row in rows]
