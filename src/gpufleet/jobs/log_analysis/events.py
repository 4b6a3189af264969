"""Build an event from each log line in which a rule or a sign finds a problem."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import islice

from gpufleet.jobs.log_analysis.line_block import LineBlock
from gpufleet.jobs.log_analysis.line_origin import LineOrigin, label_of, origin_of, seconds_of, short_name
from gpufleet.jobs.log_analysis.tracebacks import Traceback, traceback_of
from gpufleet.jobs.log_rules import Kind, LogRule, Sign

_AFTER_CHARACTERS = 8000
_CONTEXT_LINES, _CONTEXT_WIDTH = 5, 400
_NO_DIGITS = str.maketrans("", "", "0123456789")
_WARNS = re.compile(r"Warning: |WARNING|\[W[ \d]")


class Death(Enum):
    """How a process ended. Launchers give a signal's name or number, the negative number, or the number plus 128."""

    ASKED_TO_STOP = r"(?:signal |-)(?:1|2|15)|129|130|143|SIG(?:HUP|INT|TERM)|Hangup|Interrupt|Terminated"
    KILLED = r"(?:signal |-)9|137|SIGKILL|Killed"
    ABORTED = r"(?:signal |-)6|134|SIGABRT|Aborted"
    CRASHED = r"(?:signal |-)(?:4|7|8|11)|132|135|136|139|SIG(?:ILL|BUS|FPE|SEGV)|Segmentation|Bus|Illegal|Floating"
    EXITED = r".*"


@dataclass(frozen=True)
class Event:
    sign: Sign
    rule: LogRule | None
    kind: Kind  # the sign's kind, unless the line or its context changes it
    number: int  # of the line
    text: str
    signature: str
    groups: Mapping[str, str]
    label: str
    origin: LineOrigin
    seconds: int | None
    traceback: Traceback
    death: Death | None

    @property
    def is_final(self) -> bool:
        """Whether the error ended the process. PyTorch puts the rank only before the traceback of such an error."""
        return not self.sign.until or self.traceback.is_uncaught or bool(self.origin.rank)


def signature_of(sign: Sign, match: re.Match[str]) -> str:
    """A text that is equal for one error on many ranks. Each death gets its own, as any may be the first."""
    start = match.start()
    if sign.kind is Kind.DEATH:
        return f"{start} {match[0][:80]}"
    word = match.string[max(0, start - 30) : start].rpartition("\n")[2].rpartition(" ")[2]  # such as Key in KeyError
    return (word + match[0][:80]).translate(_NO_DIGITS)


def groups_of(sign: Sign, match: re.Match[str], block: LineBlock, index: int) -> dict[str, str] | None:
    """The match's named groups, or None if the sign's conditions are not met."""
    line, start = block.lines[index], match.start()
    if sign.unless and sign.unless.search(line):
        return None
    if sign.after and not sign.after.search(match.string[max(0, start - _AFTER_CHARACTERS) : start]):
        return None
    if sign.not_after and sign.not_after.search(traceback_of(line, block.above(index)).text):
        return None
    groups = match.groupdict()
    if sign.context:
        lines = [line, *(above[:_CONTEXT_WIDTH] for above in islice(block.above(index), _CONTEXT_LINES))]
        if not (context := sign.context.search("\n".join(reversed(lines)))):
            return None
        groups.update(context.groupdict())
    return {name: text for name, text in groups.items() if text}


def event_at(sign: Sign, rule: LogRule | None, match: re.Match[str], block: LineBlock, groups: dict[str, str]) -> Event:
    index = block.index_of(match)
    line, kind = block.lines[index], sign.kind
    if rule and kind is Kind.ERROR and _WARNS.search(line.partition(match[0])[0]):
        kind = Kind.WARNING
    how = groups.get("how", "").replace(": ", " ").replace("SIGNAL", "signal")
    death = next(each for each in Death if re.fullmatch(each.value, how)) if kind is Kind.DEATH else None
    named = {field: groups[field] for field in LineOrigin._fields if field in groups}
    origin = origin_of(line, block.lines[index - 1] if index else "")._replace(**named)
    has_traceback = kind in (Kind.ERROR, Kind.COMPLAINT) or sign.until
    return Event(
        sign=sign,
        rule=rule,
        kind=Kind.STOP if death is Death.ASKED_TO_STOP else kind,
        number=block.first_number + index,
        text=block.quote(index, match),
        signature=signature_of(sign, match),
        groups=groups,
        label=label_of(line),
        origin=origin._replace(host=short_name(origin.host)),
        seconds=seconds_of(groups.get("time", line)),
        traceback=traceback_of(line, block.above(index)) if has_traceback else Traceback(),
        death=death,
    )
