"""Find the kernel's message in a line of /dev/kmsg, dmesg, journalctl, syslog or a console, and what is before it."""

from __future__ import annotations

import re

from gpufleet.health.kernel.moment import Moment
from gpufleet.health.kernel.tags import level_in, read_tag

BOOT_S = 180

# netconsole may put the kernel's release first.
_KMSG = r"(?:\d\.\d[\w.+-]*,)?(?P<priority>\d{1,4}),(?P<sequence>\d{1,20}),(?P<microseconds>\d{1,20}),[^;\s]*;"
_UPTIME = r"\[ *(?P<uptime>\d+\.\d+)(?: *< *[\d.]+>)?\]"
_CALENDAR = r"\[(?:[^\W\d]+\.? +){1,2}[^\]]{0,12}\d\d:\d\d:\d\d \d{4}\]|\[[^\W\d]{3,5} ?\d+ \d\d:\d\d\]|\[ *\+[\d.]+\]"
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d,\d{6}[+-][\d:]+"
# Programs write these too, so they do not show that a line is the kernel's.
_ANY_TIME = r"\[[^\]\[]{0,30}\d *\]|\[[\dT:.-]{19,30}Z\]:|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S* "
_CALLER = r"\[ *[TC]\d+\]"

# No word before "kernel:" may end in a colon or hold a quote, or a program could speak as the kernel.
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

# How messages start that can be told for the kernel's with nothing in front.
_UNSTAMPED = (
    r"NVRM: |nvidia-(?:nvswitch|uvm: |peermem )|mlx5_core |pcieport |nvme nvme\d|nfs: server |Lustre(?:Error)?: "
    r"|EDAC MC|(?:EXT4-fs|XFS|BTRFS) (?:\w+ )?\(|md/raid|sd \d+:\d+:|ata\d[\d.]*: |I/O error, dev |Kernel panic "
    r"|watchdog: BUG|mce: \[|[\w-]+ [0-9a-f]{4}:\w\w:\w\w\.\d[: ]"
)
# A host or a range of them, a file or a line's number, as clush, pdsh and grep put them in front.
_ORIGIN = (
    r"(?!mce: |kernel: |BERT: |NVRM: )[\w./-]+(?:\[\d+[-,][\d,-]+\][\w.-]*)?:(?: /[\w./-]+:)?"
    r"(?= ?(?:\[[ \w]|<\d|\d+,\d|\d{4}-\d\d-\d\d[T ]|\d{10}\.|kern *:|[A-Z][a-z][a-z] +\d|-- (?:Boot|Reboot) )"
    rf"| *(?:{_UNSTAMPED})) *"
)


def _prefix_pattern(tags: str) -> re.Pattern[str]:
    return re.compile(
        rf"[\s>]*(?P<origin>{_ORIGIN})?"
        rf"(?:{_KMSG}|(?P<tag>{tags})?(?:(?P<stamp>{_UPTIME}|{_CALENDAR}|{_ISO})|(?P<time>{_ANY_TIME}))?)"
        rf"(?:{_CALLER})? *"
    )


_PREFIX = _prefix_pattern(f"{_RFC_5424}|{_SYSLOG}|{_LEVEL}|{_RELAY}")
# Looking for syslog's tag takes most of the time, and few lines of dmesg have the word.
_PREFIX_WITHOUT_SYSLOG = _prefix_pattern(f"(?!)(?P<monotonic>)|{_LEVEL}|{_RELAY}")
_IS_UNSTAMPED = re.compile(_UNSTAMPED)
_BOOT = re.compile(r"Linux version \d+\.\d+\S* \(|-- (?:Reboot|Boot [0-9a-f]{32}) --$")


class Line:
    """Made for every line of a long log, so it works out no more than it is asked."""

    __slots__ = ("_prefix", "message", "text")

    def __init__(self, text: str) -> None:
        prefix = (_PREFIX if "kernel" in text else _PREFIX_WITHOUT_SYSLOG).match(text)
        assert prefix is not None  # every part of it is optional
        self._prefix = prefix
        self.text = text
        self.message = text[prefix.end() :]

    def with_message(self, message: str) -> Line:
        return Line(self._prefix[0] + message)

    @property
    def is_stamped(self) -> bool:
        """Whether what is in front shows that the kernel wrote it."""
        prefix = self._prefix
        return bool(prefix["stamp"] or prefix["tag"] or prefix["sequence"])

    @property
    def is_from_kernel(self) -> bool:
        return self.is_stamped or _IS_UNSTAMPED.match(self.message) is not None

    @property
    def starts_a_boot(self) -> bool:
        """Its first line does, and so does the separator that journalctl writes."""
        return _BOOT.match(self.message) is not None

    @property
    def host_names(self) -> tuple[str, ...]:
        """The name that syslog gives, and the one that clush or pdsh does. Failing both, the file that grep names."""
        origin, tag = self._prefix.group("origin", "tag")
        name = read_tag(tag).host if tag else ""
        if origin:
            label = origin.partition(":")[0]
            if ": " in origin or not (name or label.isdecimal()):
                return (name, label) if name else (label,)
        return (name,) if name else ()

    @property
    def is_from_many(self) -> bool:
        """Whether it has a host's name in front as clush and pdsh put it."""
        return ": " in (self._prefix["origin"] or "")

    @property
    def level(self) -> int | None:
        """As syslog counts: 3 is an error. From 8 on, it was not the kernel that wrote the line."""
        priority, tag = self._prefix.group("priority", "tag")
        if priority:
            return int(priority)
        return level_in(tag) if tag else None

    @property
    def moment(self) -> Moment | None:
        tag, stamp, uptime, time = self._prefix.group("tag", "stamp", "uptime", "time")
        if tag and (moment := read_tag(tag).moment):
            return moment
        date = None if uptime else stamp or time
        return Moment.read(date) if date else None

    @property
    def sequence(self) -> int | None:
        sequence = self._prefix["sequence"]
        return int(sequence) if sequence else None

    @property
    def uptime_s(self) -> float | None:
        prefix = self._prefix
        if seconds := prefix["uptime"] or prefix["monotonic"]:
            return float(seconds)
        return int(prefix["microseconds"]) / 1e6 if prefix["microseconds"] else None

    @property
    def seconds(self) -> float:
        """Good for the time between two lines of a log."""
        if (uptime_s := self.uptime_s) is not None:
            return uptime_s
        return moment.seconds if (moment := self.moment) else 0
