"""Sort the lines that are not the kernel's by host and by tool, and judge each output, in bounded memory."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from gpufleet.common import hostlist
from gpufleet.common.grouping import grouped
from gpufleet.explain.formats import NO_CONTENT, ToolFormat, formats
from gpufleet.explain.readers import Explanation, bug_report
from gpufleet.explain.unread_lines import UnreadLines, is_command, is_human_text
from gpufleet.findings import one_line, unknown, worst_first
from gpufleet.hardware import Hardware
from gpufleet.health.devices import UnreadableError
from gpufleet.health.kernel.pattern_index import DIGITS_TO_ZERO
from gpufleet.health.parse.host_titles import TITLE_LINE, HostTitles

_MAX_OUTPUT_BYTES = 4 * 2**20  # 16 GPUs make 0.3 MB of XML
_MAX_KEPT_BYTES = 24 * 2**20  # of all hosts together
_MAX_BODY = 2000  # the start of a line is enough to recognise its tool
_MAX_HOSTS, _MAX_FINDINGS = 5000, 500
# As clush and pdsh, srun -l, mpirun --tag-output and torchrun put it in front.
_LABEL = r"[\w.-]{1,80}(?:\[\d+[,-][\d,-]+\])?:(?: |$)|\[\d+,\d+\]<std\w+>: ?|\[rank\d+\]: ?"
_LABELLED = re.compile(_LABEL)
# As a CI system, kubectl logs or a logger puts it before every line.
_TIME = r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?\]?:? "
_TIMED = re.compile(_TIME)
_NO_CONTENT = re.compile(rf"(?:{_LABEL})?(?:{NO_CONTENT})")
_MARGIN = " \t\xa0>"


@dataclass
class _Output:
    text: bytearray = field(default_factory=bytearray)  # a list of lines would take three times the memory
    numbers: array[int] = field(default_factory=lambda: array("L"))
    filler_at: int | None = None
    cut_at: int = 0  # the first line for which there was no room


@dataclass
class _Host:
    result: Explanation = field(default_factory=Explanation)
    outputs: dict[ToolFormat, _Output] = field(default_factory=dict)
    current: ToolFormat | None = None


class ToolOutputs:
    def __init__(self, expected: Hardware, unread: UnreadLines) -> None:
        self._expected, self._unread = expected, unread
        self._kinds = formats()
        signs = "|".join(kind.sign.pattern for kind in self._kinds if not kind.words)
        self._sign = re.compile(signs).match
        self._sign_in_block = re.compile(
            rf"\n[{_MARGIN}]{{0,99}}(?:{_TIME}[ \t]{{0,99}}|(?!{_TIME}))(?:(?:{_LABEL})[ \t]{{0,99}})?"
            rf"(?:{signs}|{TITLE_LINE})",
            re.M,
        )
        self._with_words = [kind for kind in self._kinds if kind.words]
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self._titles = HostTitles()
        self._is_inside_output = False
        self._kept_bytes = 0

    def take(self, block: Mapping[int, str]) -> None:
        """Take a block of lines, by line number. Only a block that may hold a tool's output is read line by line."""
        text = _distinct_lines(block.values())
        has_word = any(word in text for kind in self._with_words for word in kind.words)
        if not (self._is_inside_output or has_word or self._sign_in_block.search(text)):
            self._unread.take(block, text)
            return
        others = {number: line for number, line in block.items() if not self._place(number, line.replace("\xa0", " "))}
        self._is_inside_output = len(others) < len(block)
        self._unread.take(
            {number: "" if _NO_CONTENT.match(line.strip(_MARGIN)) else line for number, line in others.items()}
        )

    @property
    def is_bug_report(self) -> bool:
        return any(kind.read is bug_report for host in self._hosts.values() for kind in host.outputs)

    def add_to(self, whole: Explanation) -> None:
        """Hosts with the same contents are named together."""
        for name, host in self._hosts.items():
            host.result.is_from_a_job = whole.is_from_a_job
            for kind in [kind for kind in self._kinds if kind in host.outputs]:
                self._judge(host, kind)
            label = f"{name}: " if name else ""
            whole.findings += [replace(each, summary=one_line(label + each.summary)) for each in host.result.findings]
            whole.counts_gpus |= host.result.counts_gpus
            whole.counts_ports |= host.result.counts_ports
        contents = grouped((content, name) for name, host in self._hosts.items() for content in host.result.contents)
        for content, names in contents.items():
            hosts = f" ({hostlist.fold(filter(None, names))})" if any(names) else ""
            whole.contents.append(one_line(content + hosts))

    def _place(self, number: int, line: str) -> bool:
        """False if the line belongs to no tool."""
        if (time := _TIMED.match(line)) and not self._format_of(line):  # a line of syslog keeps its time
            line = line[time.end() :]
        if self._titles.take(line.strip()) or self._titles.is_inside_title:
            return True
        name, line = self._split(line.lstrip(">") if line.startswith("> ") else line)
        host, text = self._hosts[name], line.strip()
        if not text:
            return host.current is not None
        kind = host.current if host.current and host.current.has_last else self._format_of(text)
        if kind and kind.first.match(text) and kind in host.outputs:
            self._judge(host, kind)
        elif not kind and host.current and any(host.current.body.match(each[:_MAX_BODY]) for each in (text, line)):
            kind = host.current
        elif not kind and (_NO_CONTENT.match(text) or (is_human_text(text) and not is_command(text))):
            return False
        host.current = None if kind and kind.last.match(text) else kind
        if kind:
            self._keep(host.outputs.setdefault(kind, _Output()), number, text, bool(kind.filler.match(text)))
        return kind is not None

    def _split(self, line: str) -> tuple[str, str]:
        """Split off the host's name. A word and a colon count as one only after they were seen before a tool's sign."""
        text = line.lstrip()
        if label := _LABELLED.match(text):
            name, rest = _host_name(label[0]), text[label.end() :]
            is_new = len(self._hosts) < _MAX_HOSTS and not self._sign(text) and self._format_of(rest.strip())
            if name in self._hosts or is_new:
                return name, rest
        return self._titles.current, line

    def _format_of(self, text: str) -> ToolFormat | None:
        if self._sign(text):
            return next(kind for kind in self._kinds if kind.sign.match(text))
        likely = (kind for kind in self._with_words if any(map(text.__contains__, kind.words)))
        return next((kind for kind in likely if kind.sign.match(text)), None)

    def _keep(self, output: _Output, number: int, text: str, is_filler: bool) -> None:
        if is_filler and output.filler_at is not None:
            self._kept_bytes -= len(output.text) - output.filler_at
            del output.text[output.filler_at :], output.numbers[-1]
        output.filler_at = None
        if output.cut_at or len(output.text) + len(text) > _MAX_OUTPUT_BYTES or self._kept_bytes > _MAX_KEPT_BYTES:
            output.cut_at = output.cut_at or number
            return
        output.filler_at = len(output.text) if is_filler else None
        encoded = f"{text}\n".encode(errors="replace")
        output.text += encoded
        output.numbers.append(number)
        self._kept_bytes += len(encoded)

    def _judge(self, host: _Host, kind: ToolFormat) -> None:
        output, result = host.outputs.pop(kind), host.result
        self._kept_bytes -= len(output.text)
        text, recognised = output.text.decode(), len(result.contents)
        try:
            if text:
                kind.read(text, self._expected, result)
            if len(result.contents) == recognised:
                self._unread.take(dict(zip(output.numbers, text.split("\n"))))
        except UnreadableError as error:
            result.findings.append(unknown("input", f"Cannot be judged: {error}. Save it again"))
        if output.cut_at:
            summary = f"A tool's output is too long, so it was judged up to line {output.cut_at:,}"
            result.findings.append(unknown("input", summary))
        # A tool that ran in a loop prints nearly the same each time.
        result.contents = list(dict.fromkeys(result.contents))[-_MAX_FINDINGS:]
        result.findings = list({each.summary: each for each in result.findings}.values())
        if len(result.findings) > _MAX_FINDINGS:
            result.findings = worst_first(result.findings)[:_MAX_FINDINGS]


def _distinct_lines(lines: Collection[str]) -> str:
    """Most lines of a long log differ from another only in their digits, and need no search of their own."""
    kinds = "\n".join(lines).encode(errors="replace").translate(DIGITS_TO_ZERO).split(b"\n")
    return "\n" + "\n".join(dict(zip(kinds, lines)).values()).replace("\xa0", " ")


def _host_name(label: str) -> str:
    name = label.rstrip(": ")
    number = re.fullmatch(r"(\d+)|\[(?:\d+,|rank)(\d+)\].*", name)
    return f"task{number[1] or number[2]}" if number else name
