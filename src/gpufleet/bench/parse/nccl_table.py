"""Parse the rows of an nccl-tests table, in every layout since 2017."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from gpufleet.bench.parse.nccl_debug import PROCESS
from gpufleet.bench.parse.nccl_run import Row, row_kind
from gpufleet.bench.parse.numbers import number

_ROW_START = re.compile(
    r"(?<![^\s:])([0-9]{1,19})\s+([0-9]{1,19})\s+(u?int\d*|char|half|b?float\d*|double|b?fp?\d+(?:_?e\dm\d)?)(?=\s|$)"
)
_RANK_TAG = re.compile(r"\[\d+\](?= )")  # MPICH's -l puts one before each piece of a row
_CELL = re.compile(r"-?(?:[0-9.]+(?:e[-+]?[0-9]+)?|nan|inf)|N/A")
_TIME_COLUMNS = ("time", "cputime")
_PLAIN_GROUP = ("time", "algbw", "busbw", "#wrong")


class Table:
    """The heading gives the layout. A table that was pasted without one is read as the plain layout."""

    def __init__(self, heading: Sequence[str] = ()) -> None:
        starts = [index for index, name in enumerate(heading) if name in _TIME_COLUMNS]
        self._group = tuple(heading[starts[0] : starts[1]]) if len(starts) > 1 else _PLAIN_GROUP
        self._groups = len(starts) or 2
        place = {name: index for index, name in enumerate(self._group)}
        self._busbw_at, self._algbw_at = place.get("busbw"), place.get("algbw")
        self._wrong_at = next((place[name] for name in ("#wrong", "error", "res") if name in place), None)
        self._has_root = "root" in heading if heading else None
        self._counts_wrong = not {"error", "res"} & set(heading)  # these columns hold a normal rounding error
        self._time_unit_s = 1e-3 if "bytes" in heading else 1e-6
        self._unfinished: list[str] = []

    def read(self, line: str, hosts: Collection[str]) -> Row | None:
        """Return the row that this line holds or completes."""
        start = _ROW_START.search(line)
        if start:
            self._unfinished = _cells(line[start.start() :], hosts)
        elif self._unfinished:
            cells = _cells(line, hosts)
            if not (cells and _CELL.fullmatch(cells[0])):
                return None
            self._unfinished += cells
        else:
            return None
        row = self._row(self._unfinished)
        if row:
            self._unfinished = []
        return row

    def _row(self, cells: list[str]) -> Row | None:
        if len(cells) < 4:
            return None
        operation = cells[3] if cells[3].isalpha() else ""  # some collectives leave the column blank
        figures = cells[4 if operation else 3 :]
        has_root = len(figures) % 2 == 1 if self._has_root is None else self._has_root
        figures = figures[1:] if has_root else figures
        width = len(self._group)
        if len(figures) < width * self._groups or self._busbw_at is None:
            return None
        time, busbw = number(figures[0]), number(figures[self._busbw_at])
        if time is None or busbw is None:
            return None
        wrong = [self._wrong(figures[start : start + width]) for start in range(0, width * self._groups, width)]
        algbw = 0 if self._algbw_at is None else number(figures[self._algbw_at]) or 0
        kind = row_kind(cells[2], operation)
        return Row(int(cells[0]), int(cells[1]), kind, time * self._time_unit_s, busbw, tuple(wrong), algbw)

    def _wrong(self, group: list[str]) -> float | None:
        checked = None if self._wrong_at is None else number(group[self._wrong_at])
        if checked is None or (checked and not all(map(_CELL.fullmatch, group))):  # the number is part of a message
            return None
        return checked if self._counts_wrong and checked >= 1 else 0


def _cells(text: str, hosts: Collection[str]) -> list[str]:
    """Split a row into cells. A row is printed in pieces, so a line of NCCL's log can interrupt it."""
    if "[" not in text:
        return text.split()
    log = PROCESS.search(text)
    cells = _RANK_TAG.sub("", text[: log.start()] if log else text).split()
    if not (log and cells):
        return cells
    joined = cells.pop()  # the log's host name follows the last cell without a space
    host = max((host for host in hosts if joined.endswith(host)), key=len, default="")
    last = _CELL.match(joined[: len(joined) - len(host)])
    return [*cells, last[0]] if last else cells
