"""Read the date and time of a line in a kernel log, and put two such times in order where that is possible."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from gpufleet.common.patterns import on_first_use

_MINUTE_AND_SECOND = on_first_use(r":([0-5]\d):([0-5]\d)(?:[.,]\d+)?")
_ISO = on_first_use(
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)[T ](?P<hour>\d\d):00:00"
    r"(?P<zone>Z|(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d))?"
)
_SYSLOG = on_first_use(r"\b(?P<month>\w{1,12})\.? +(?P<day>\d\d?) (?P<hour>\d\d):00:00(?: (?P<year>\d{4})\])?")
_SINCE_1970 = on_first_use(r"\d{10}\.\d+")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_NO_YEAR = "no year"
_LEAP_YEAR, _YEAR_S = 2000, 366 * 86400
_CLOCK_STEP_S = 15 * 3600  # a hardware clock in local time is up to 14 hours ahead, until NTP sets it back
_ROTATED_LOGS_S = 35 * 86400  # logrotate keeps the current week and four older ones


class LogTime(NamedTuple):
    calendar: str  # only times of the same calendar can be compared
    seconds: float


@lru_cache(maxsize=256)  # a busy log has many lines in each second
def read_time(text: str) -> LogTime | None:
    clock = _MINUTE_AND_SECOND.search(text)
    if not clock:
        return LogTime("UTC", float(text)) if _SINCE_1970.fullmatch(text) else None
    hour = _read_hour(text[: clock.start()], text[clock.end() :])
    return hour and LogTime(hour.calendar, hour.seconds + 60 * int(clock[1]) + int(clock[2]))


def is_before(first: LogTime | None, second: LogTime | None) -> bool:
    """False if the order is not known. Two dates without a year count as less than half a year apart."""
    if not first or not second or first.calendar != second.calendar:
        return False
    if first.calendar == _NO_YEAR:
        return 0 < (second.seconds - first.seconds) % _YEAR_S < _YEAR_S / 2
    return first.seconds < second.seconds


def only_seems_before(log_time: LogTime | None, uptime_s: float | None, boot: LogTime | None) -> bool:
    """Whether a line below the start of a boot may belong to that boot, although its date is earlier.

    The clock may have been set back, or a date without a year may be many months later.
    """
    if not log_time or not boot or not is_before(log_time, boot):
        return False
    gap_s = boot.seconds - log_time.seconds
    if log_time.calendar == _NO_YEAR:
        gap_s %= _YEAR_S
        if gap_s > _ROTATED_LOGS_S:
            return True
    return gap_s + (uptime_s or 0) < _CLOCK_STEP_S


def later(first: LogTime | None, second: LogTime | None) -> LogTime | None:
    """None if the order is not known."""
    if first and second and first.calendar == second.calendar and 0 <= second.seconds - first.seconds < _YEAR_S / 2:
        return second  # the usual case
    if first == second or is_before(first, second):
        return second
    return first if is_before(second, first) else None


@lru_cache(maxsize=256)  # this is the slow part, and a long log has many lines in each hour
def _read_hour(before_minute: str, after_second: str) -> LogTime | None:
    text = f"{before_minute}:00:00{after_second}"
    with suppress(ValueError):
        if found := _ISO.search(text):
            offset_s = 3600 * int(found["zone_hours"] or 0) + 60 * int(found["zone_minutes"] or 0)
            seconds = _seconds(found, int(found["month"])) + (offset_s if found["sign"] == "-" else -offset_s)
            return LogTime("UTC" if found["zone"] else "local time", seconds)
        if found := _SYSLOG.search(text):
            if found["month"] not in _MONTHS:  # in another language, each month counts as a separate calendar
                return LogTime(found["month"], _seconds(found, 1))
            calendar = "local time" if found["year"] else _NO_YEAR
            return LogTime(calendar, _seconds(found, _MONTHS.index(found["month"]) + 1))
    return None


def _seconds(found: re.Match[str], month: int) -> float:
    from datetime import datetime, timezone  # slow to import, and a live log has no dates

    year = int(found["year"] or _LEAP_YEAR)
    return datetime(year, month, int(found["day"]), int(found["hour"]), tzinfo=timezone.utc).timestamp()
