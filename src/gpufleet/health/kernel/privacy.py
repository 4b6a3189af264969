"""Remove the names of users, and of their programs and files, from a kernel log.

Any part of the kernel may log them, in any form. So only lines of known kinds are kept, with the names masked.
"""

from __future__ import annotations

import re

from gpufleet.common.patterns import on_first_use
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.rules import PROCESS_NAME, load_rules, starts_with_process_name

MASK = "[name withheld]"  # as long as the longest process name, so the rules read the rest of a line as before

_BEFORE_ANY_USER_S = 10
_DRIVERS = (
    "NVRM|nvidia|mlx|ib_|infiniband|bond|pci|AER|DMAR|AMD-Vi|iommu|nvme|ata|sd|scsi|md|ipmi|thermal|"
    "EDAC|mce|MCE|Memory failure|ACPI|APEI|BERT|GHES|DMI|microcode|clocksource|watchdog|NMI|rcu|CPU"
)
_KNOWN_KINDS = on_first_use(
    "|".join(
        (
            rf"(?:{_DRIVERS})[\w/-]*(?: \S+){{0,2}}: ",
            r"[\w-]+ [0-9a-f]{4}:\w\w:\w\w\.\d\b",  # any driver, about a PCI device
            r"(?:\{\d+\})?\[Hardware Error\]|Linux version |(?:blk_update_request: )?(?:I/O|critical \w+) error, dev ",
            r"Uhhuh\. NMI received|XFS \(\S+\): (?:(?:metadata|log) I/O error|.*[Ss]hut(?:ting)? down)",
            # The parts of a crash report.
            r"BUG: |WARNING: (?:CPU|kernel stack)|Oops: |kernel BUG at |Kernel panic |general protection fault",
            r"Hardware name: |Modules linked in: |Call [Tt]race:|</?(?:TASK|IRQ|NMI)>|RIP: 0010:|INFO: task |task:",
            r"(?:\? )?[\w.]+\+0x[0-9a-f]+/0x[0-9a-f]+|(?:R[A-Z0-9]{2}|CR\d): [0-9a-f]{16} ",
            r"(?:Memory cgroup o|O)ut of memory: Killed process ",
            r"Records \d+ to \d+ are missing$",
        )
    )
)
_PATH = r"(?<![\w)\]./<-])(?P<private>/(?!(?:dev|sys|proc|boot|lib|usr|var/log)/|vmlinuz)\w.*)"  # it may hold spaces
_PRIVATE = [
    on_first_use(pattern)
    for pattern in (
        rf"\bname=(?!<unknown>)(?P<private>{PROCESS_NAME}(?=, )|.*)",
        r"(?i:\bcomm)[:= ] ?(?P<private>.*?)(?= (?:Not tainted|Tainted:|Kdump:) |$)",
        r"\b(?:client|process) '(?P<private>.*)'",
        r"\bprocess \d+ \((?P<private>.*)\)",
        r"\bin process (?P<private>.*?)(?= +p(?:fn|te):|$)",
        rf"(?:s! \[|INFO: task |[Kk]illing |SIGBUS to | in |atomic: )(?P<private>{PROCESS_NAME})[:/]\d+[] /]",
        r"^BUG: .*?(?: code:| CPU#\d+,) (?P<private>.*)/\d+$",
        r"^task:(?P<private>.*?)(?= +state:|$)",
        r"^oom-kill:constraint=\w+,(?P<private>.*)",
        r"\bUID: ?(?P<private>\d+)",
        _PATH,
    )
]


def is_safe_to_share(text: str) -> bool:
    """Whether the line can be given to a vendor once it is masked."""
    line = Line(text)
    if load_rules().events(line.message):
        return True
    if not line.is_from_kernel or starts_with_process_name(line.message):
        return False
    if line.uptime_s is not None and line.uptime_s < _BEFORE_ANY_USER_S:
        return True
    return bool(_KNOWN_KINDS.match(line.message))


def masked(text: str) -> str:
    message = Line(text).message
    prefix = text[: len(text) - len(message)]
    if not is_safe_to_share(text):  # the evidence for errors that no rule knows may be any line
        return prefix + "[message withheld]"
    for pattern in _PRIVATE:
        message = pattern.sub(_mask, message)
    return prefix + message


def _mask(found: re.Match[str]) -> str:
    start, end = found.span("private")
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]
