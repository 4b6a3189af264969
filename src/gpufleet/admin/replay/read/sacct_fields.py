"""Parse one row of sacct's output. A field that cannot be read raises ValueError."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import NamedTuple

_NO_TIME = ("", "Unknown", "None")
_NO_LENGTH = ("", "UNLIMITED", "Partition_Limit", "INVALID")
_LENGTH = re.compile(r"(?:(\d{1,5})-)?(?:(\d{1,6}):)?(\d\d?):(\d\d)(?:\.\d+)?")
_COUNT = re.compile(r"(\d{1,10}(?:\.\d+)?)(K?)(?:-\w+)?")  # a waiting job may ask for a range of nodes
_GPUS = re.compile(r"gres/gpu(:.+)?")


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
