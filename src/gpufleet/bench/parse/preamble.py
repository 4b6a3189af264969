"""Find the collective's name in a heading or command above a run. Older nccl-tests do not print the name."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field

_GAP = r"[\s_/-]{0,3}"
_SPELLINGS = {  # a longer name comes before its parts
    "all_reduce": f"all{_GAP}reduce",
    "all_gather": f"all{_GAP}gather",
    "reduce_scatter": f"reduce{_GAP}scatter",
    "alltoallv": f"all{_GAP}(?:to|2){_GAP}allv",
    "alltoall": f"all{_GAP}(?:to|2){_GAP}all|a2a",
    "sendrecv": f"send{_GAP}(?:and |& )?rec(?:v|eive)",
    "hypercube": f"hyper{_GAP}cube",
    "broadcast": "broadcast|bcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}
_NAME = re.compile(
    "(?<![a-z])(?:nccl)?(?:{})(?:perf|test)?(?![a-z])".format(
        "|".join(f"(?P<{name}>{spelling})" for name, spelling in _SPELLINGS.items())
    )
)
_PART_OF_A_NAME = re.compile("all|reduce|gather|scatter|cast|send|cube|a2a")  # a fast check before the slow pattern
_ORDINARY_WORDS = ("broadcast", "reduce", "gather", "scatter")
_WORD = re.compile(r"[a-z]{3,}")
_OF_A_TEST = re.compile(r"nccl|perf|test|bench|collective|running|starting")
_IS_OVER = re.compile(
    r"(?<![a-z])(?:done|end|ended|finished|completed?|concluded|passed|failed|skipped|skipping|took|exited)(?![a-z])"
)
# Results, a compiler's output, and NCCL's table of algorithms.
_NO_HEADING = re.compile(r"\d ?gb/s|saved|elapsed|compiling|linking|\.(?:cu|cc|o|h)\b|\|\s+\d\s+\d")
_COMMAND = re.compile(r"(?<![^\s/'\"])(\w{1,40}?)_perf(?:_mpi)?(?=['\"]? +['\"]?[-$\\])")
_LONGEST_LINE = 4000


@dataclass
class Preamble:
    commands: list[str] = field(default_factory=list)
    heading: str | None = None
    variables: list[str] = field(default_factory=list)

    def feed(self, line: str) -> None:
        if "_perf" in line and (command := _COMMAND.search(line)):
            self.commands.append(command[1])
        elif len(line) <= _LONGEST_LINE and (name := _named_in(line.lower())):
            if not _IS_OVER.search(line.lower()):
                self.heading = name
            elif name == self.heading:
                self.heading = None

    def test(self, possible: Collection[str]) -> str | None:
        """Trust a single command. A heading, or the last of several commands, must be one of the `possible` tests."""
        if len(set(self.commands)) == 1 and (self.commands[0] in possible or self.heading not in possible):
            return self.commands[0]
        guesses = (self.heading, *self.commands[-1:])
        return next((name for name in guesses if name in possible), None)


def _named_in(line: str) -> str | None:
    if not _PART_OF_A_NAME.search(line):
        return None
    names = {match.lastgroup for match in _NAME.finditer(line)}
    if len(names) != 1 or _NO_HEADING.search(line):
        return None
    name = names.pop()
    stands_alone = not _WORD.search(_NAME.sub("", line))
    return name if name not in _ORDINARY_WORDS or stands_alone or _OF_A_TEST.search(line) else None
