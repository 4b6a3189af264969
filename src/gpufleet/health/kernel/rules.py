"""Match kernel messages against the rules in health-check/."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar

from gpufleet.common import data
from gpufleet.common.light_typing import NamedTuple
from gpufleet.common.patterns import on_first_use
from gpufleet.common.rule_errors import reading_rule
from gpufleet.errors import UserError
from gpufleet.findings import Action, Status
from gpufleet.health.kernel.pattern_index import DIGITS_TO_ZERO, PCI_ADDRESS, PatternIndex

_XID_FILE = "health-check/xid.yml"
_RULES_FILE = "health-check/kernel-log.yml"
_MAX_SHAPES, _MAX_SHAPE_BYTES = 1024, 500
_XID_KEYS = {"action", "summary", "cases", "pattern", "recovered", "drains"}
_UNLISTED = {"action": "none", "summary": f"had an error that {_XID_FILE} does not list"}
_NOT_JOINABLE = on_first_use(r"\(\?[a-zA-Z]+\)|\(\?P=|\(\?\(|\\[1-9]")
PROCESS_NAME = r"(?:\\x\w\w|.){0,15}"  # /dev/kmsg escapes what is not printable
# A process's name may hold commas. The longest match keeps all of it out of the detail.
_XID = on_first_use(
    r"NVRM: Xid \((?:PCI:)?(?P<gpu>\w{4,8}:\w\w:\w\w)[^)]*\): (?P<code>\d{1,9})\b"
    rf"(?:, pid=[^,]*(?:, name={PROCESS_NAME}(?=, ))?)?(?P<detail>.*)"
)
# The kernel starts these with a process's name, which may be anything.
_AFTER_A_NAME = r"(?:\[\d+\]:? | invoked oom-killer|: page allocation |: vmalloc error| \(\d+\): )"
_ABOUT_A_PROCESS = on_first_use(PROCESS_NAME + _AFTER_A_NAME)
_WITHOUT_ESCAPES = re.compile(".{0,15}" + _AFTER_A_NAME)  # the same, in a third of the time

T = TypeVar("T")


@dataclass(frozen=True, eq=False)  # it is a key of many dictionaries, where identity is fastest to compare
class Rule:
    """The comment in health-check/kernel-log.yml explains the fields."""

    name: str
    check: str
    summary: str
    action: Action
    times: int = 1
    within_s: float = 0
    echo_of: tuple[str, ...] = ()
    normal_at_boot: bool = False
    outlasts_boot: bool = False
    drains: bool = True
    needs_rearming: bool = False
    only_warns: bool = False

    @cached_property
    def status(self) -> Status:
        fails = self.action.weight >= Action.RESET_GPU.weight and not self.only_warns
        return Status.FAIL if fails else Status.WARN

    @cached_property
    def on_a_live_node(self) -> Rule:
        return self if self.drains else replace(self, only_warns=True)

    @cached_property
    def is_single_warning(self) -> bool:
        return self.status is Status.WARN and self.times == 1

    @property
    def is_lasting(self) -> bool:
        """Only a reboot or an admin ends it."""
        return self.status is Status.FAIL and self.times == 1


class Event:
    __slots__ = ("is_recovery", "rule", "subject")

    def __init__(self, rule: Rule, subject: Mapping[str, str], is_recovery: bool = False) -> None:
        self.rule = rule
        self.subject = subject  # the named groups
        self.is_recovery = is_recovery


class _Case(NamedTuple):
    pattern: re.Pattern[str]
    rule: Rule
    is_recovery: bool = False


class Rules:
    def __init__(self) -> None:
        if not are_checked():
            _ = self._xids  # find a mistake now, not when the fault occurs
        self._cases: list[_Case] = [case for _, cases in read_rules(_RULES_FILE, _rule_cases) for case in cases]
        self._index = PatternIndex([case.pattern for case in self._cases])
        self._by_shape: dict[bytes, list[_Case]] = {}

    @cached_property
    def _xids(self) -> dict[str, list[_Case]]:
        return dict(read_rules(_XID_FILE, _xid_cases))

    def events(self, message: str) -> list[Event]:
        if message.startswith("NVRM: Xid") and (xid := _XID.match(message)):
            return [] if starts_with_process_name(message) else [self._xid_event(xid)]
        # A long log repeats a few messages with other numbers, so the search is done once for each such shape.
        shape = message.encode(errors="replace").translate(DIGITS_TO_ZERO)
        cases = self._by_shape.get(shape)
        events = []
        for case in self._search(message, shape) if cases is None else cases:
            if match := case.pattern.match(message):
                events.append(Event(case.rule, match.groupdict(""), case.is_recovery))
        return events

    def _search(self, message: str, shape: bytes) -> list[_Case]:
        places = self._index.candidates(message)
        cases = [self._cases[place] for place in places] if places and not starts_with_process_name(message) else []
        if len(self._by_shape) >= _MAX_SHAPES:
            self._by_shape.clear()
        if len(shape) <= _MAX_SHAPE_BYTES:
            self._by_shape[shape] = cases
        return cases

    def _xid_event(self, xid: re.Match[str]) -> Event:
        cases = self._xids.get(xid["code"]) or _unlisted_xid(xid["code"])
        for case in cases:
            if found := case.pattern.search(xid["detail"]):
                return Event(case.rule, {"gpu": xid["gpu"].lower(), **found.groupdict("")}, case.is_recovery)
        raise AssertionError("the last case matches every text")


@cache
def load_rules() -> Rules:
    return Rules()


def starts_with_process_name(message: str) -> bool:
    return (_ABOUT_A_PROCESS if "\\" in message else _WITHOUT_ESCAPES).match(message) is not None


def read_rules(file: str, build: Callable[[str, Any], T]) -> Iterator[tuple[str, T]]:
    entries = data.load(file)
    if not isinstance(entries, dict):
        raise UserError(f"{file}: must be a mapping of rules. See the comment at its top.")
    for name, entry in entries.items():
        with reading_rule(file, name, entry):
            yield name, build(name, entry)


def are_checked() -> bool:
    """Then a pattern is compiled, and the Xids are read, only when a line needs that."""
    return data.CHECKED in data.BUNDLED


def compile_all(patterns: str | list[str]) -> list[re.Pattern[str]]:
    texts = [pattern.replace("<PCI>", PCI_ADDRESS) for pattern in _as_list(patterns)]
    if are_checked():
        return list(map(on_first_use, texts))
    if any(map(_NOT_JOINABLE.search, texts)):
        raise ValueError("a pattern must not have a back-reference or a global flag; for (?i), write (?i:text)")
    return list(map(re.compile, texts))


def _xid_cases(code: str, entry: Mapping[str, Any]) -> list[_Case]:
    if not code.isdecimal():
        raise ValueError("its name must be the Xid's number alone")
    cases = []
    for case in [*entry.get("cases", ()), {"pattern": ""}]:
        merged = {**entry, **case}
        if unknown_keys := sorted(merged.keys() - _XID_KEYS):  # in a site's file, the shipped value would still apply
            raise ValueError(f"{unknown_keys[0]!r} is not a key")
        summary, pattern = f"Xid {code}: GPU {{gpu}} {merged['summary']}", re.compile(case["pattern"])
        summary.format(gpu="", **pattern.groupindex)
        rule = Rule(f"Xid {code}", "xid", summary, Action(merged["action"]), drains=merged.get("drains", True))
        cases.append(_Case(pattern, rule, bool(case.get("recovered"))))
    return cases


@lru_cache(maxsize=1024)
def _unlisted_xid(code: str) -> list[_Case]:
    return _xid_cases(code, _UNLISTED)


def _rule_cases(name: str, entry: Mapping[str, Any]) -> list[_Case]:
    options = {"check": name, **entry, "action": Action(entry["action"])}
    patterns = compile_all(options.pop("pattern", [])) + compile_all(options.pop("patterns", []))
    rearming, recovering = compile_all(options.pop("rearmed_by", [])), compile_all(options.pop("recovered_by", []))
    if not patterns:
        raise KeyError("pattern")
    if rearming and recovering:
        raise ValueError("it may have rearmed_by or recovered_by, but not both")
    options["echo_of"] = tuple(_as_list(options.get("echo_of", [])))
    rule = Rule(name, **options)
    rule = replace(rule, times=max(1, int(rule.times)), within_s=float(rule.within_s), needs_rearming=bool(rearming))
    for pattern in () if are_checked() else patterns:
        rule.summary.format(**pattern.groupindex)  # find a wrong group name now, not when the fault occurs
    recoveries = [_Case(pattern, rule, is_recovery=True) for pattern in rearming + recovering]
    return [_Case(pattern, rule) for pattern in patterns] + recoveries


def _as_list(texts: str | list[str]) -> list[str]:
    return list(filter(None, [texts] if isinstance(texts, str) else texts))
