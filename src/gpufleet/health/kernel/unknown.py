"""Find the errors that no rule knows, and ignore what a healthy kernel logs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from gpufleet.common.patterns import on_first_use
from gpufleet.findings import Action
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.rules import Event, Rule, are_checked, compile_all, read_rules, starts_with_process_name

UNKNOWN_ERROR = Rule("unknown-error", "unknown-error", "The kernel logged errors that no rule knows", Action.NONE)

_NOISE_FILE = "health-check/kernel-noise.yml"
_CRITICAL, _ERROR, _WARNING = 2, 3, 4
_PROBING_S = 60  # drivers look for hardware, and log errors for what they do not find
_SEVERE_WORDS = frozenset(
    b"fatal panic oops corrupt corrupted corruption uncorrectable uncorrected unrecoverable unrecovered "
    b"hung stuck stall stalls stalled lockup deadlock dead crashed overheat overheating".split()
)
_ERROR_WORDS = _SEVERE_WORDS | frozenset(
    b"error errors err lustreerror lneterror fail fails failed failing failure fault faults faulty timeout timeouts "
    b"timed unable cannot responding unresponsive aborted aborting exception critical degraded inaccessible "
    b"bug hang hangs".split()
)
# Drivers use these nouns for their settings and features too, and to say that all went well.
_NOUNS = "error|errors|timeout|timeouts|fault|panic|lockup|corruption|hang|exception|bug"
_ONLY_A_NAME = on_first_use(
    rf"(?i:\b(?:(?:{_NOUNS}) (?:enabled|set to|policy|notifier|detector|capabilit|injection|reporting (?:is|enabled))"
    r"|(?<=: )timeout(?: is |[:=] ?)\d+ ?(?:s|ms|secs?|seconds)\b|(?:no|without) errors"
    r"|masking(?: (?!after|due|on)\w+){1,3} errors?$))|\b[Bb]ug\b"
)
_WHAT_JOBS_NEED = on_first_use(
    r"BUG: |NVRM|nvidia|nv_|amdgpu|mlx|ib_|infiniband|nvme|sd |ata\d|md[/:\d]|EXT4|XFS|BTRFS|EDAC|pcieport|Lustre|LNet"
    r"|megaraid|mpt\dsas|smartpqi|hpsa|bnxt|ice |i40e|ixgbe|hfi1|efa |cxi|irdma|beegfs|mmfs|GPFS|(?:lib)?ceph"
)
# Splitting bytes into words takes a fraction of the time that a search for the words would.
# All digits become 0, so that the repeats of a message give the same words.
_IN_A_WORD = {byte: byte for byte in b"abcdefghijklmnopqrstuvwxyz_"} | dict.fromkeys(b"0123456789", ord("0"))
_TO_WORDS = bytes(_IN_A_WORD.get(byte, ord(" ")) for byte in bytes(range(256)).lower())
_NUMBERS = b"0abcdefx "
_MAX_MESSAGE, _KIND_LENGTH, _MAX_KINDS = 1000, 32, 4096


class UnknownErrors:
    def __init__(self) -> None:
        patterns = [pattern for _, patterns in read_rules(_NOISE_FILE, _noise) for pattern in patterns]
        self._noise = on_first_use("|".join(patterns) or "(?!)")
        self._by_kind: dict[tuple[bytes, bool], Event | None] = {}

    def event(self, line: Line) -> Event | None:
        """For a line that matches no rule. Drivers log many errors as warnings, so there the wording decides."""
        level = line.level
        if level is not None and level > _WARNING:
            return None
        message = line.message[:_MAX_MESSAGE]
        words = message.encode(errors="replace").translate(_TO_WORDS)
        if (level is None or level > _ERROR) and not _has_error_word(words):
            return None
        kind = words.translate(None, _NUMBERS)  # lines that differ only in their numbers are of one kind
        is_logged_as_error = level is not None and level <= _ERROR
        key = kind, is_logged_as_error
        if key not in self._by_kind:
            if len(self._by_kind) >= _MAX_KINDS:
                self._by_kind.clear()
            is_noise = self._noise.match(message) or starts_with_process_name(message)
            is_noise = is_noise or (not is_logged_as_error and _only_names_errors(message))
            self._by_kind[key] = None if is_noise else Event(UNKNOWN_ERROR, {"kind": kind[:_KIND_LENGTH].decode()})
        return self._by_kind[key]


@cache
def load_unknown_errors() -> UnknownErrors:
    return UnknownErrors()


def is_boot_noise(line: Line, uptime_s: float | None) -> bool:
    """Every server logs some errors as it boots. Only severe ones count, and those about hardware that jobs need."""
    if uptime_s is None or uptime_s >= _PROBING_S or line.level in range(_CRITICAL + 1):
        return False
    return _SEVERE_WORDS.isdisjoint(_words(line.message)) and not _WHAT_JOBS_NEED.match(line.message)


@lru_cache(maxsize=256)
def _has_error_word(words: bytes) -> bool:
    return not _ERROR_WORDS.isdisjoint(words.split())


def _only_names_errors(message: str) -> bool:
    rest, names = _ONLY_A_NAME.subn(" ", message)
    return names > 0 and _ERROR_WORDS.isdisjoint(_words(rest))


def _words(message: str) -> list[bytes]:
    return message[:_MAX_MESSAGE].encode(errors="replace").translate(_TO_WORDS).split()


def _noise(_: str, entry: Mapping[str, Any]) -> list[str]:
    patterns = compile_all(entry["patterns"])
    if not are_checked() and any(pattern.groupindex for pattern in patterns):
        raise ValueError("a pattern must not have a named group")
    return [pattern.pattern for pattern in patterns]
