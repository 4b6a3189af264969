"""Count and judge the lines that no reader recognised. A file is `ok` only if they cannot hold a fault."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any

from gpufleet.common.inputs import is_prompt
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status, make_finding, one_line, unknown

_SHOWN = 5  # lines, and ranges of them
_MAX_LINE = 1000
_ADVICE = "Read them yourself, or give each tool's whole output"
_WHOLE_OUTPUT = 20  # so many lines in a row are the output of a tool, not a person's comment

_TOOLS = "dmesg|journalctl|nvidia-smi|dcgmi|lspci|ibstat|gpu.burn|systemctl|z?e?grep|z?cat|tail|clush|pdsh|ssh|srun"
COMMAND = rf"(?:^|[$#%>+] ?|^\S*/)(?:sudo )?(?:{_TOOLS})(?: |$)(?!exited)"
_SMALL_WORD = r"(?<!\S)(?:an?|I|(?i:the|is|was|are|were|ha[sd]|have|it|this|here|we|my|our|you|please|thanks))[ ,.']"
SENTENCE = (
    r"(?=[^\W\d_])(?!(?:\S+: )?(?:Error|ERROR|Failed|Unable|Cannot)\b)(?!.*(?:[|=\[\]{}\t]|   |: \S.*: ))"
    rf"(?=.*(?:{_SMALL_WORD}[^:]*(?:: *)?$|\?$))"
)
_SYSLOG_TIME = r"\S{1,12} +\d\d? \d\d:\d\d:\d\d\S*|\d{4}-\d\d-\d\dT\d\d:\S+|\[ *[\d.]+\]"
# What other programs write to syslog, the journal's own notes, and what continues a line of either or of /dev/kmsg.
_SYSLOG = re.compile(
    rf"(?:[\w./-]+: ?)?(?:<\d+>1? ?)?(?:{_SYSLOG_TIME}) \S+ \S+(?::| \S+ \S+ -)"
    r"|-- [A-Z].* --$| {16}|(?:[\w.-]+:)? *(?:SUBSYSTEM|DEVICE)="
)
_NOT_NONE = r"(?![\w ()/-]{0,40}[:=|]\s*(?:0|No|None|N/A|OK|ok|False)\b)"
# Words for broken hardware, which no healthy program logs. Each holds one of the stems, which are quicker to find.
_STEMS = ("ncorrect", "Xid", "off the bus", "is lost", "requires reset", "ERR!", "ardware e", "FAILED SMART")
_GPU_IS_DEAD = ("(rev ff)", "(DIED!)", "Unable to determine the device handle")  # from lspci, gpu-burn and nvidia-smi
_BROKEN = re.compile(
    rf"(?<!\b0 )(?<![Nn]o )\b[Uu]ncorrect(?:able|ed) (?:ECC|[Ee]rror|[Mm]emory){_NOT_NONE}|\bS?Xid:? (?:\(PCI|\d)"
    rf"|fallen off the bus|GPU is lost|GPU requires reset|ERR!|[Hh]ardware e(?:rror|vent)\b{_NOT_NONE}|FAILED SMART"
    rf"|{'|'.join(map(re.escape, _GPU_IS_DEAD))}"
)
# How any tool reports an error. Healthy daemons log such lines too.
_ERROR_REPORT = re.compile(
    rf"\b(?:FAIL(?:ED|URE)?|ERROR|FATAL|CRITICAL|FAULTY|UNREACHABLE|DEGRADED)\b{_NOT_NONE}"
    r"|(?:^|[:|] +)(?i:error:|fatal:|fail(?:ed|ure)|unable to|cannot|critical|degraded|unhealthy|unknown error)"
    r"|[:|] +(?:Fail|Down)\b|\bstate DOWN\b(?! mode| group)|\d[,;] *(?:Yes|Reset|Reboot|Active|Drain)\b"
    r"|(?<![a-z])(?i:(?:err(?:or|_)|fail|(?<!de)fault|discard|critical)[\w ]{0,40}(?:[:=]|\{[^{}]*\}) *(?:0x0*)?[1-9])"
    r"|^(?=.*D)[UDX_](?: [UDX_]){3,}$"  # a link that is down, in dcgmi nvlink -s
    r"|\bssh: |exited with exit code|command timeout|command not found|Segmentation fault|core dumped"
)


def is_command(text: str) -> bool:
    return is_prompt(text) or re.search(COMMAND, text[:_MAX_LINE]) is not None


def is_human_text(text: str) -> bool:
    """What a person puts around a paste: a prompt, a command, a code fence, a comment or a sentence."""
    return text.startswith("#") or is_command(text) or re.match(SENTENCE, text[:_MAX_LINE]) is not None


class UnreadLines:
    def __init__(self) -> None:
        self.count = 0
        self.first_lines: dict[int, str] = {}
        self._ranges: list[list[int]] = []
        self._broken: list[str] = []
        self._errors: list[str] = []
        self._run: list[str] = []  # unrecognised lines in a row, up to _WHOLE_OUTPUT
        self._last_number = 0

    def take(self, lines: Mapping[int, str], words: str = "") -> None:
        """Take lines by line number, blank ones too. `words` may be a shorter text that has all of their words."""
        self._count(lines)
        if len(self._broken) < _SHOWN:
            self._look_for_broken_hardware(lines, words or "\n".join(lines.values()))
        for number, line in lines.items():
            if len(self._run) >= _WHOLE_OUTPUT or len(self._errors) >= _SHOWN:
                break  # more of them cannot change the answer
            self._look_at(number, line[:_MAX_LINE])

    def broken_hardware(self) -> Iterator[Finding]:
        if self._broken:
            yield unknown("input", f"Lines that were not read report a hardware fault. {_ADVICE}", *self._broken)

    def findings(self, so_far: Status, is_bug_report: bool) -> Iterator[Finding]:
        """Suspect lines do not turn a `warn` into `unknown`. In a bug report they are ignored: most are settings."""
        yield from self.broken_hardware()
        suspect_lines = self._errors or (self._run[:_SHOWN] if len(self._run) >= _WHOLE_OUTPUT else [])
        if suspect_lines and not (self._broken or is_bug_report or so_far is Status.UNKNOWN):
            status = Status.WARN if so_far is Status.WARN else Status.UNKNOWN
            summary = f"Lines that were not read may hold a fault. {_ADVICE}"
            yield make_finding("input", status, summary, Action.NONE, *suspect_lines)

    def describe(self) -> list[str]:
        places = [f"{first}" if first == last else f"{first}-{last}" for first, last in sorted(self._ranges)]
        more = " and maybe more" if len(places) == _SHOWN else ""
        return [f"{counted(self.count, 'line')} not read: {', '.join(places)}{more}", *self._first_lines()]

    def to_json(self) -> dict[str, Any]:
        return {"lines": self.count, "first_ranges": self._ranges, "first_lines": self._first_lines()}

    def _first_lines(self) -> list[str]:
        return [_quoted(number, line) for number, line in sorted(self.first_lines.items())]

    def _count(self, lines: Mapping[int, str]) -> None:
        numbers = list(compress(lines, lines.values()))
        self.count += len(numbers)
        for number in numbers[: _SHOWN - len(self.first_lines)]:
            self.first_lines[number] = one_line(lines[number])
        if numbers and self._ranges and self._ranges[-1][1] + len(numbers) == numbers[-1]:  # as in most of a long log
            self._ranges[-1][1] = numbers[-1]
            return
        for number in numbers:
            if self._ranges and self._ranges[-1][1] + 1 == number:
                self._ranges[-1][1] = number
            elif len(self._ranges) < _SHOWN:
                self._ranges.append([number, number])
            else:
                break

    def _look_for_broken_hardware(self, lines: Mapping[int, str], words: str) -> None:
        for stem in [stem for stem in _STEMS + _GPU_IS_DEAD if stem in words]:
            for number, line in lines.items():
                if stem in line and _reports_broken_hardware(line[:_MAX_LINE]):
                    self._broken = list(dict.fromkeys([*self._broken, _quoted(number, line)]))[:_SHOWN]

    def _look_at(self, number: int, line: str) -> None:
        is_adjacent, self._last_number = number == self._last_number + 1, number
        is_syslog = _SYSLOG.match(line)
        if is_syslog or not is_adjacent:
            self._run.clear()
        text = line.strip()
        if not is_syslog and any(map(str.isalnum, text)) and not is_human_text(text):
            self._run.append(_quoted(number, text))
            if _ERROR_REPORT.search(text):
                self._errors.append(_quoted(number, text))


def _reports_broken_hardware(line: str) -> bool:
    """Any user can write the driver's words to syslog. There, only the kernel's own lines count."""
    is_imitation = "NVRM: " in line and _SYSLOG.match(line)
    return bool(_BROKEN.search(line)) and not (is_imitation or is_human_text(line.strip()))


def _quoted(number: int, line: str) -> str:
    return f"line {number}: {one_line(line)}"
