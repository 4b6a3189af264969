"""Parse what syslog, journalctl or a console server writes before a kernel's message: a date, a host, a level."""

from __future__ import annotations

import re
from functools import lru_cache

_LEVELS = {"emerg": 0, "alert": 1, "crit": 2, "err": 3, "warn": 4, "warning": 4, "notice": 5, "info": 6, "debug": 7}
_LEVEL = re.compile(r"<(?P<number>\d{1,4})>|kern *[.:] *(?P<name>[a-z]+)")
# A date ends in a clock, a bracket or the seconds since 1970.
_DATE = re.compile(r"\[[^\]]*\]|.*?:\d\d:\d\d[^ ]*|\d{10}\.\d+|")
_END_OF_HOST = re.compile(r"(?<![^ ])(?:kernel\b(?![\w.-])|login:|kern *:|<\d+>)")
_A_PROGRAMS_LEVEL = re.compile(r" (?:DEBUG|INFO|WARNING|ERROR) ")
_ZONE_OR_YEAR = re.compile(r"[A-Z]{3,5}|[+-]\d{2,4}|\d{4}")


def read_tag(tag: str) -> tuple[str, str, int | None]:
    """Its date, its host and its level."""
    date = _DATE.match(tag)
    assert date is not None  # it may be empty
    return date[0], _host(tag[date.end() :]), _level(tag)


def is_a_programs_text(tag: str, date: str, host: str) -> bool:
    """Jobs also print "kernel:", about CUDA kernels. Syslog puts only a time and a host's name before that word."""
    has_a_time = ":" in date or date[-1:].isdecimal()
    has_words = " " in host and host.rpartition(" ")[2].isalpha()
    return not has_a_time or has_words or _A_PROGRAMS_LEVEL.search(tag) is not None


def _level(tag: str) -> int | None:
    found = _LEVEL.search(tag)
    if not found:
        return None
    return int(found["number"]) if found["number"] else _LEVELS.get(found["name"])


@lru_cache(maxsize=4096)
def _host(after_date: str) -> str:
    """All words that may be part of its name, so that two hosts never count as one."""
    words = [word for word in _END_OF_HOST.split(after_date)[0].split() if not _LEVEL.search(word)]
    if len(words) > 1 and _ZONE_OR_YEAR.fullmatch(words[0]):
        del words[0]
    return " ".join(words)
