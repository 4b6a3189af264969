"""Find lines in a job's script. Nothing is run or expanded, so only what is spelt out counts."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from gpufleet.findings import one_line

_COMMENT = re.compile(r"(?:^|\s)#.*")
_ONLY_PRINTS = re.compile(r"\s*(?:echo|printf)\b[^;&|]*$")
_BRANCH = r"(?:^|[\s;])(?:if|case|function)\s|\(\)\s*\{|\]\s*(?:&&|\|\|)|<<"
_MAX_LINE = 2000


class Line(NamedTuple):
    number: int
    text: str
    match: re.Match[str]

    def __str__(self) -> str:
        return one_line(f"script, line {self.number}: {self.text.strip()}")


class Script:
    """`command` is the sbatch or srun line, whose options overrule the script's."""

    def __init__(self, text: str | None, command: str = "") -> None:
        self.is_known = text is not None
        self._lines = [line[:_MAX_LINE] for line in (text or "").split("\n")]
        self._code = ["" if _ONLY_PRINTS.match(line) else _COMMENT.sub("", line) for line in self._lines]
        self._command = command[:_MAX_LINE]

    @property
    def has_branches(self) -> bool:
        """Then a line in it may never have run."""
        return bool(self.find(_BRANCH))

    def find(self, pattern: str) -> list[Line]:
        matches = ((number, re.search(pattern, code)) for number, code in enumerate(self._code, start=1))
        return [Line(number, self._lines[number - 1], match) for number, match in matches if match]

    def option(self, *names: str) -> str | None:
        """The value that Slurm took for an option, which is given by all its spellings."""
        values = (_value(text, names) for _, text in self._settings())
        return next((value for value in values if value is not None), None)

    def where_set(self, *names: str) -> list[str]:
        """Where any of those options is set."""
        return [f"{place}: {text.strip()}" for place, text in self._settings() if _value(text, names) is not None]

    def _settings(self) -> list[tuple[str, str]]:
        """The strongest first. sbatch reads no directive after the first command."""
        directives = []
        for number, line in enumerate(self._lines, start=1):
            if line.startswith("#SBATCH"):
                directives.append((f"script, line {number}", line))
            elif line.strip() and not line.lstrip().startswith("#"):
                break
        return [("submitted with", self._command), *reversed(directives)]


def _value(line: str, names: tuple[str, ...]) -> str | None:
    """The options end at the first word that is neither one nor its value: the rest belongs to the program."""
    try:
        words = shlex.split(line.removeprefix("#"), comments=True)[1:]
    except ValueError:
        words = line.split()[1:]
    found = None
    while words and words[0].startswith("-"):
        word = words.pop(0)
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        if name == "--wrap":
            break
        if not value and words and not words[0].startswith("-") and not _is_flag(name):
            value = words.pop(0)
        found = value if name in names else found
    return found


def _is_flag(name: str) -> bool:
    return name in ("--parsable", "--exclusive", "--requeue", "--no-requeue", "--wait", "-W", "--hold", "-H", "--pty")
