"""Find the kernel's message in a line of /dev/kmsg, dmesg, journalctl, syslog or a console, and what is before it."""

from __future__ import annotations

import re
from functools import lru_cache

from gpufleet.common.patterns import on_first_use
from gpufleet.health.kernel.log_time import LogTime, read_time

BOOT_S = 180

# netconsole may put the kernel's release first.
_KMSG = r"(?:\d\.\d[\w.+-]*,)?(?P<priority>\d{1,4}),(?P<sequence>\d{1,20}),(?P<microseconds>\d{1,20}),[^;\s]*;"
_UPTIME = r"\[ *(?P<uptime>\d+\.\d+)(?: *< *[\d.]+>)?\]"
_CALENDAR = r"\[(?:[^\W\d]+\.? +){1,2}[^\]]{0,12}\d\d:\d\d:\d\d \d{4}\]|\[[^\W\d]{3,5} ?\d+ \d\d:\d\d\]|\[ *\+[\d.]+\]"
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d,\d{6}[+-][\d:]+"
# Programs write these too, so they do not show that a line is the kernel's.
_ANY_TIME = r"\[[^\]\[]{0,30}\d *\]|\[[\dT:.-]{19,30}Z\]:|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S* "
_CALLER = r"\[ *[TC]\d+\]"

# No word before "kernel:" may end in a colon or hold a quote, or a program could fake a kernel line.
_SYSLOG = (
    r"(?!<\d+>\[)(?:\[ *(?P<monotonic>\d+\.\d+)[ <>\d.*]*\] )?"
    r"""(?:[^\s'"]+(?<!:) +){0,7}?kernel(?:\[0?\])?: ?"""
)
_RFC_5424 = r"<\d+>1 \S+ \S+ kernel \S+ \S+ (?:-|(?:\[[^\]]*\])+) +"
_LEVEL = r"<\d+>|kern *: *[a-z]+ *: "
# A console server or netconsole's receiver adds a date and perhaps a host, and a console may show its prompt.
_RELAY = (
    r"(?:\[[^\]]{8,40}\] ?|(?:\w{3} +\d\d? |\d{4}-\d\d-\d\d[T ])\d\d:\d\d:\d\d\S* (?:[\w.-]+ )?|[\w.-]+ login: )"
    r"(?=(?:<\d>)?\[ *\d+\.\d{6}\])(?:<\d>)?"
)

# A message that starts like this is the kernel's, even with no time in front.
_UNSTAMPED = (
    r"NVRM: |nvidia-(?:nvswitch|uvm: |peermem )|mlx5_core |pcieport |nvme nvme\d|nfs: server |Lustre(?:Error)?: "
    r"|EDAC MC|(?:EXT4-fs|XFS|BTRFS) (?:\w+ )?\(|md/raid|sd \d+:\d+:|ata\d[\d.]*: |I/O error, dev |Kernel panic "
    r"|watchdog: BUG|mce: \[|[a-z][\w-]* [0-9a-f]{4}:\w\w:\w\w\.\d[: ]"
)
# A host or a range of them, a file or a line's number, as clush, pdsh and grep put them in front.
_ORIGIN = (
    r"(?!mce: |kernel: |BERT: |DMAR: |NVRM: )[\w./-]+(?:\[\d+[-,][\d,-]+\][\w.-]*)?:(?: /[\w./-]+:)?"
    r"(?= ?(?:\[[ \w]|<\d|\d+,\d|\d{4}-\d\d-\d\dT|\d{10}\.|kern *:|[A-Z][a-z][a-z] +\d|-- (?:Boot|Reboot) )"
    rf"| *(?:{_UNSTAMPED})) *"
)

# The parts of syslog's tag.
_LEVELS = {"emerg": 0, "alert": 1, "crit": 2, "err": 3, "warn": 4, "warning": 4, "notice": 5, "info": 6, "debug": 7}
_TAG_LEVEL = on_first_use(r"<(?P<number>\d{1,4})>|kern *[.:] *(?P<name>[a-z]+)")
# A date ends in a clock, a bracket or the seconds since 1970.
_DATE = on_first_use(r"\[[^\]]*\]|.*?:\d\d:\d\d[^ ]*|\d{10}\.\d+|")
_END_OF_HOST = on_first_use(r"(?<![^ ])(?:kernel\b(?![\w.-])|login:|kern *:|<\d+>)")
_A_PROGRAMS_LEVEL = on_first_use(r" (?:DEBUG|INFO|WARNING|ERROR) ")
_ZONE_OR_YEAR = on_first_use(r"[A-Z]{3,5}|[+-]\d{2,4}|\d{4}")


def _prefix_pattern(tags: str) -> re.Pattern[str]:
    return on_first_use(
        rf"[\s>]*(?P<origin>{_ORIGIN})?"
        rf"(?:{_KMSG}|(?P<tag>{tags})?(?:(?P<stamp>{_UPTIME}|{_CALENDAR}|{_ISO})|(?P<time>{_ANY_TIME}))?)"
        rf"(?:{_CALLER})? *"
    )


_PREFIX = _prefix_pattern(f"{_RFC_5424}|{_SYSLOG}|{_LEVEL}|{_RELAY}")
# Looking for syslog's tag takes most of the time, and few lines of dmesg have the word.
_PREFIX_WITHOUT_SYSLOG = _prefix_pattern(f"(?!)(?P<monotonic>)|{_LEVEL}|{_RELAY}")
_IS_UNSTAMPED = on_first_use(_UNSTAMPED)
_NAMES_A_DRIVER = on_first_use(r"[\w./-]+(?: \S*\d\S*){0,2}: ")
# Nearly all long logs have one of these four forms, which are read in a third of the time.
_MESSAGE = r"(?![\[ ])((?s:.*))"
_PLAIN_KMSG = re.compile(r"(\d{1,4}),(\d{1,20}),(\d{1,20}),-;" + _MESSAGE, re.ASCII)
_PLAIN_DMESG = on_first_use(
    r"(?:\[ *(\d+\.\d{4,})\]|(\[[A-Z][a-z][a-z] [A-Z][a-z][a-z] [ \d]\d \d\d:\d\d:\d\d \d{4}\])) " + _MESSAGE, re.ASCII
)
_PLAIN_SYSLOG = on_first_use(
    r"((?:[A-Z][a-z][a-z] [ \d]\d |\d{4}-\d\d-\d\dT)\d\d:\d\d:\d\d)(?:\.\d+)?([Z+-]\S*)? "
    r"([\w.-]+) kernel: (?:\[ *(\d+\.\d+)\] )?" + _MESSAGE,
    re.ASCII,
)
_BOOT = on_first_use(r"Linux version \d+\.\d+\S* \(|-- (?:Reboot|Boot [0-9a-f]{32}) --$")


class Line:
    """Made for every line of a long log, so dates and numbers are parsed only when they are needed."""

    __slots__ = (
        "_date",
        "_uptime",
        "host_names",
        "is_from_kernel",
        "is_from_many",
        "level",
        "message",
        "sequence",
        "text",
    )

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_from_kernel = True
        self.is_from_many = False  # it has a host's name in front, as clush and pdsh put it
        self.level: int | None = None  # as syslog counts: 3 is an error, and from 8 on the writer was not the kernel
        self.sequence: int | None = None
        self.host_names: tuple[str, ...] = ()  # from syslog, then from clush; or else grep's file name
        self._date = self._uptime = ""
        if "kernel" in text:
            if plain := _PLAIN_SYSLOG.match(text):
                date, zone, host, self._uptime, self.message = plain.groups("")
                self._date, self.host_names = date + zone, (host,)
                return
        elif ";" in text and (plain := _PLAIN_KMSG.match(text)):
            priority, sequence, microseconds, self.message = plain.groups()
            self.level, self.sequence, self._uptime = int(priority), int(sequence), microseconds + "e-6"
            return
        elif "]" in text and (plain := _PLAIN_DMESG.match(text)):
            self._uptime, self._date, self.message = plain.groups("")
            return
        self._read_any_form(text)

    def _read_any_form(self, text: str) -> None:
        prefix = (_PREFIX if "kernel" in text else _PREFIX_WITHOUT_SYSLOG).match(text)
        assert prefix is not None  # every part of it is optional
        self.message = text[prefix.end() :]
        if not prefix.lastindex:  # as in most lines of a job's log
            self.is_from_kernel = _IS_UNSTAMPED.match(self.message) is not None
            return
        origin, priority, sequence, microseconds, tag, monotonic, stamp, uptime, time = prefix.groups()
        # The kernel's time has six decimals. Xorg's (EE) lines count as noise, or they would look like a job's crash.
        is_a_programs_time = uptime and uptime[-4:-3] == "." and not self.message.startswith("(EE)")
        if not (sequence or tag or (stamp and not is_a_programs_time)):
            self.is_from_kernel = _IS_UNSTAMPED.match(self.message) is not None
        if sequence:
            self.level, self.sequence, self._uptime = int(priority), int(sequence), f"{microseconds}e-6"
        elif uptime or monotonic:
            self._uptime = uptime or monotonic
        host = ""
        if tag:
            self._date, host, self.level = _read_tag(tag)
            if not (stamp or monotonic) and self.level is None and _is_a_programs_text(tag, self._date, host):
                self.is_from_kernel = bool(_NAMES_A_DRIVER.match(self.message) or _IS_UNSTAMPED.match(self.message))
        if not uptime and ":" not in self._date:
            self._date = stamp or time or self._date
        if origin or host:
            self._name_hosts(host, origin or "")

    def _name_hosts(self, in_syslog: str, origin: str) -> None:
        label = origin.partition(":")[0]
        self.is_from_many = ": " in origin
        is_host = self.is_from_many or not (in_syslog or label.isdecimal())
        self.host_names = tuple(filter(None, (in_syslog, label if is_host else "")))

    def with_message(self, message: str) -> Line:
        return Line(self.text.removesuffix(self.message) + message)

    @property
    def starts_a_boot(self) -> bool:
        """True for the first line of a boot, and for the separator that journalctl writes."""
        return _BOOT.match(self.message) is not None

    @property
    def log_time(self) -> LogTime | None:
        return read_time(self._date) if self._date else None

    @property
    def uptime_s(self) -> float | None:
        return float(self._uptime) if self._uptime else None

    @property
    def seconds(self) -> float:
        """Only the difference between two lines of one log has a meaning."""
        if self._uptime:
            return float(self._uptime)
        return log_time.seconds if (log_time := self.log_time) else 0


def _read_tag(tag: str) -> tuple[str, str, int | None]:
    """The date, host and level that syslog, journalctl or a console server writes before a message."""
    date = _DATE.match(tag)
    assert date is not None  # it may be empty
    return date[0], _host(tag[date.end() :]), _level(tag)


def _is_a_programs_text(tag: str, date: str, host: str) -> bool:
    """Jobs also print "kernel:", about CUDA kernels. Syslog puts only a time and a host's name before that word."""
    has_a_time = ":" in date or date[-1:].isdecimal()
    has_words = " " in host and host.rpartition(" ")[2].isalpha()
    return not has_a_time or has_words or _A_PROGRAMS_LEVEL.search(tag) is not None


def _level(tag: str) -> int | None:
    found = _TAG_LEVEL.search(tag)
    if not found:
        return None
    return int(found["number"]) if found["number"] else _LEVELS.get(found["name"])


@lru_cache(maxsize=4096)
def _host(after_date: str) -> str:
    """All words that may be part of its name, so that two hosts never count as one."""
    words = [word for word in _END_OF_HOST.split(after_date)[0].split() if not _TAG_LEVEL.search(word)]
    if len(words) > 1 and _ZONE_OR_YEAR.fullmatch(words[0]):
        del words[0]
    return " ".join(words)
