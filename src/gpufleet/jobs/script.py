"""Find lines and options in a job's script. It does not run the script or expand its variables."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from gpufleet.findings import one_line

_COMMENT = re.compile(r"(?:^|\s)#.*")
_ONLY_PRINTS = re.compile(r"\s*(?:echo|printf)\b[^;&|]*$")
_BRANCH = r"(?:^|[\s;])(?:if|case|function)\s|\(\)\s*\{|\]\s*(?:&&|\|\|)|<<"
_FLAGS = ("--parsable", "--exclusive", "--requeue", "--no-requeue", "--wait", "-W", "--hold", "-H", "--pty")
_MAX_LINE = 2000


class Line(NamedTuple):
    number: int
    text: str
    match: re.Match[str]

    def __str__(self) -> str:
        return one_line(f"script, line {self.number}: {self.text.strip()}")


class Script:
    """`command` is the sbatch or srun command line. Its options override those in the script."""

    def __init__(self, text: str | None, command: str = "") -> None:
        self.is_known = text is not None
        self._lines = [line[:_MAX_LINE] for line in (text or "").split("\n")]
        self._code = ["" if _ONLY_PRINTS.match(line) else _COMMENT.sub("", line) for line in self._lines]
        self._command = command[:_MAX_LINE]

    @property
    def has_branches(self) -> bool:
        """If so, a line of the script may never have run."""
        return bool(self.find(_BRANCH))

    def find(self, pattern: str) -> list[Line]:
        matches = ((number, re.search(pattern, code)) for number, code in enumerate(self._code, start=1))
        return [Line(number, self._lines[number - 1], match) for number, match in matches if match]

    def option(self, *names: str) -> str | None:
        """The value that Slurm used for an option. `names` are its long and short forms."""
        values = (_value(text, names) for _, text in self._settings())
        return next((value for value in values if value is not None), None)

    def where_set(self, *names: str) -> list[str]:
        """The lines that set any of these options."""
        return [f"{place}: {text.strip()}" for place, text in self._settings() if _value(text, names) is not None]

    def _settings(self) -> list[tuple[str, str]]:
        """In order of priority, highest first. sbatch reads no #SBATCH line after the first command."""
        directives = []
        for number, line in enumerate(self._lines, start=1):
            if line.startswith("#SBATCH"):
                directives.append((f"script, line {number}", line))
            elif line.strip() and not line.lstrip().startswith("#"):
                break
        return [("submitted with", self._command), *reversed(directives)]


def _value(line: str, names: tuple[str, ...]) -> str | None:
    """The options end at the first word that is not an option or its value. The rest belongs to the program."""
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
        if not value and words and not words[0].startswith("-") and name not in _FLAGS:
            value = words.pop(0)
        found = value if name in names else found
    return found
