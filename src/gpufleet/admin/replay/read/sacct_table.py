"""Parse sacct's output into records. It may be printed with --parsable2, --parsable or aligned, or saved as CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from typing import NamedTuple

from gpufleet.errors import UserError

COMMAND = (
    "sacct --allusers --allocations --duplicates --parsable2 --starttime=now-90days "
    "--format=JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,NNodes,AllocTRES"
)
EXPORT = f"Export the history as root, to get the jobs of all users:\n  sudo {COMMAND} > jobs.txt"

# What is needed, and the columns that give it.
_NEEDED = {
    "JobID": {"jobid", "jobidraw"},
    "Submit": {"submit"},
    "Start": {"start"},
    "End or Elapsed": {"end", "elapsed", "elapsedraw"},
    "NNodes": {"nnodes", "allocnodes", "alloctres"},
}
_KNOWN = {"state", "jobname", "timelimit"}.union(*_NEEDED.values())
_FREE_TEXT = ("jobname", "comment", "submitline", "constraints", "workdir")  # these columns may contain the delimiter
_HEADER = re.compile(r'[\w\s|,;"+]+')
_RULER = re.compile(r"-+( -+)+ *")

_NO_TIME = ("", "Unknown", "None")
_NO_LENGTH = ("", "UNLIMITED", "Partition_Limit", "INVALID")
_LENGTH = re.compile(r"(?:(\d{1,5})-)?(?:(\d{1,6}):)?(\d\d?):(\d\d)(?:\.\d+)?")
_COUNT = re.compile(r"(\d{1,10}(?:\.\d+)?)(K?)(?:-\w+)?")  # a waiting job may ask for a range of nodes
_GPUS = re.compile(r"gres/gpu(:.+)?")


def is_header(line: str) -> bool:
    return bool(_HEADER.fullmatch(line)) and len(_KNOWN.intersection(re.findall(r"\w+", line.lower()))) >= 2


class Table:
    def __init__(self, source: str, lines: Iterable[tuple[int, str]]) -> None:
        self._source, self._lines = source, iter(lines)
        self._header = next(self._lines)[1]
        self._delimiter = next((each for each in "|\t;," if each in self._header), None)
        self._spans: list[tuple[int, int]] = []
        self.columns = [name.strip(' "').lower() for name in self._header.split(self._delimiter)]
        if missing := [name for name, columns in _NEEDED.items() if columns.isdisjoint(self.columns)]:
            raise UserError(f"{source}: lacks the column{'s' * (len(missing) > 1)} {', '.join(missing)}. {EXPORT}")

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row with its line number. The header may be repeated where exports were joined."""
        for number, line in self._lines:
            if not self._delimiter and _RULER.fullmatch(line):
                self._spans = [dashes.span() for dashes in re.finditer("-+", line)]
            elif line != self._header and any(fields := self._split(line)):
                if len(fields) != len(self.columns):
                    raise self.error(number, f"has {len(fields)} fields, but the header has {len(self.columns)}")
                yield number, dict(zip(self.columns, map(str.strip, fields)))

    def error(self, line_number: int, cause: object) -> UserError:
        return UserError(
            f"{self._source}, line {line_number}: {cause}. If it is the only such line, remove it. {EXPORT}"
        )

    def _split(self, line: str) -> list[str]:
        if not self._delimiter:
            return [line[start:end] for start, end in self._spans] or line.split()
        # sacct adds no quotes, but a job's name may contain one
        may_quote = self._delimiter != "|" or '"' in self._header
        if may_quote and '"' in line and len(line) < csv.field_size_limit():
            return next(csv.reader([line], delimiter=self._delimiter))
        fields = line.split(self._delimiter)
        if (surplus := len(fields) - len(self.columns)) > 0:
            free = [index for index, name in enumerate(self.columns) if name in _FREE_TEXT]
            if len(free) == 1:
                del fields[free[0] : free[0] + surplus]
        return fields


class Record(NamedTuple):
    state: str  # empty if the export has no such column
    submit_s: float
    eligible_s: float  # when holds and dependencies allowed it to start
    start_s: float | None
    end_s: float | None
    elapsed_s: float | None
    limit_s: float | None
    nodes: int  # 0 if it never got any
    gpus: int  # on all of them


def parse(row: Mapping[str, str]) -> Record:
    """A field that cannot be read raises ValueError."""
    submit_s = _time(row, "Submit")
    if submit_s is None:
        raise ValueError("Submit is not given")
    nodes, gpus = _allocation(row)
    return Record(
        state=row.get("state", "").upper(),
        submit_s=submit_s,
        eligible_s=max(_time(row, "Eligible") or submit_s, submit_s),
        start_s=_time(row, "Start"),
        end_s=_time(row, "End"),
        elapsed_s=_length(row, "Elapsed", raw_unit_s=1),
        limit_s=_length(row, "Timelimit", raw_unit_s=60) or None,
        nodes=nodes,
        gpus=gpus,
    )


def timestamp(text: str) -> float:
    """sacct prints no time zone. Only differences matter, so UTC is assumed on every machine."""
    if text.isdecimal() and len(text) in (9, 10):  # seconds since 1970, and not a spreadsheet's days
        return float(text)
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _time(row: Mapping[str, str], column: str) -> float | None:
    text = row.get(column.lower(), "")
    try:
        return None if text in _NO_TIME else timestamp(text)
    except ValueError:
        raise ValueError(f"{column} is {text[:40]!r}, not like 2026-03-01T09:30:00 (unset SLURM_TIME_FORMAT)") from None


def _length(row: Mapping[str, str], column: str, raw_unit_s: int) -> float | None:
    raw = row.get(f"{column.lower()}raw")
    text = row.get(column.lower(), "") if raw is None else raw
    if text in _NO_LENGTH or text == "Partition+":
        return None
    if raw is not None:
        return _count(f"{column}Raw", raw) * raw_unit_s
    if not (match := _LENGTH.fullmatch(text)):
        raise ValueError(f"{column} is {text[:40]!r}, not like 1-12:30:00")
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _allocation(row: Mapping[str, str]) -> tuple[int, int]:
    text = row.get("alloctres")
    if text == "":
        return 0, 0
    if text and text.endswith("+"):
        raise ValueError(f"AllocTRES is cut off: {text[:80]!r}")
    resources = dict(item.partition("=")[::2] for item in (text or "").split(","))
    nodes = _count("NNodes", resources.get("node") or row.get("allocnodes") or row.get("nnodes", ""))
    gpus = {name: _count(name[:40], count) for name, count in resources.items() if _GPUS.fullmatch(name)}
    return nodes, gpus.get("gres/gpu", sum(gpus.values()))  # gres/gpu is the total of the counts by type


def _count(name: str, text: str) -> int:
    if not (match := _COUNT.fullmatch(text)):
        raise ValueError(f"{name} is {text[:40]!r}, which is not a number")
    return round(float(match[1]) * (1024 if match[2] else 1))
