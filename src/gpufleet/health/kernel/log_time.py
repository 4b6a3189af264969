"""The date and time of a line in a kernel log, as far as they can put two lines in order."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timezone
from functools import lru_cache
from typing import NamedTuple

_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,]\d+)?"
_ISO = re.compile(
    rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)[T ]{_CLOCK}"
    r"(?P<zone>Z|(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d))?"
)
_SYSLOG = re.compile(rf"\b(?P<month>\w{{1,12}})\.? +(?P<day>\d\d?) {_CLOCK}(?: (?P<year>\d{{4}})\])?")
_SINCE_1970 = re.compile(r"\d{10}\.\d+")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_NO_YEAR = "no year"
_LEAP_YEAR, _YEAR_S = 2000, 366 * 86400
_CLOCK_STEP_S = 15 * 3600  # a hardware clock in local time is up to 14 hours ahead, until NTP sets it back
_ROTATED_LOGS_S = 35 * 86400  # logrotate keeps four weeks beside this one


class LogTime(NamedTuple):
    calendar: str  # only moments of the same one can be compared
    seconds: float


@lru_cache(maxsize=256)  # a busy log has many lines in a second
def read_time(text: str) -> LogTime | None:
    if _SINCE_1970.fullmatch(text):
        return LogTime("UTC", float(text))
    with suppress(ValueError):
        if found := _ISO.search(text):
            offset_s = 3600 * int(found["zone_hours"] or 0) + 60 * int(found["zone_minutes"] or 0)
            seconds = _seconds(found, int(found["month"])) + (offset_s if found["sign"] == "-" else -offset_s)
            return LogTime("UTC" if found["zone"] else "local time", seconds)
        if found := _SYSLOG.search(text):
            if found["month"] not in _MONTHS:  # in another language, each month is a calendar of its own
                return LogTime(found["month"], _seconds(found, 1))
            return LogTime(
                "local time" if found["year"] else _NO_YEAR, _seconds(found, _MONTHS.index(found["month"]) + 1)
            )
    return None


def is_before(first: LogTime | None, second: LogTime | None) -> bool:
    """False if it cannot be told. Two dates without a year are taken to be under half a year apart."""
    if not first or not second or first.calendar != second.calendar:
        return False
    if first.calendar == _NO_YEAR:
        return 0 < (second.seconds - first.seconds) % _YEAR_S < _YEAR_S / 2
    return first.seconds < second.seconds


def only_seems_before(log_time: LogTime | None, uptime_s: float | None, boot: LogTime | None) -> bool:
    """For a line below a boot's first: its clock may have been set back, or a date without a year be months later."""
    if not log_time or not boot or not is_before(log_time, boot):
        return False
    gap_s = boot.seconds - log_time.seconds
    if log_time.calendar == _NO_YEAR:
        gap_s %= _YEAR_S
        if gap_s > _ROTATED_LOGS_S:
            return True
    return gap_s + (uptime_s or 0) < _CLOCK_STEP_S


def later(first: LogTime | None, second: LogTime | None) -> LogTime | None:
    """None if it cannot be told."""
    if first and second and first.calendar == second.calendar and 0 <= second.seconds - first.seconds < _YEAR_S / 2:
        return second  # as for nearly every line
    if first == second or is_before(first, second):
        return second
    return first if is_before(second, first) else None


def _seconds(found: re.Match[str], month: int) -> float:
    day, hour, minute, second = map(int, found.group("day", "hour", "minute", "second"))
    return datetime(int(found["year"] or _LEAP_YEAR), month, day, hour, minute, second, tzinfo=timezone.utc).timestamp()
