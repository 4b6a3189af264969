"""Split sacct's output into rows. It may be printed with --parsable2, --parsable or aligned, or saved as CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator

from gpufleet.errors import UserError

COMMAND = (
    "sacct --allusers --allocations --duplicates --parsable2 --starttime=now-90days "
    "--format=JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,NNodes,AllocTRES"
)
EXPORT = f"Export the history as root, to get the jobs of all users:\n  sudo {COMMAND} > jobs.txt"

# What is needed, and the columns that give it.
_NEEDED = {
    "JobID": {"jobid", "jobidraw"},
    "Submit": {"submit"},
    "Start": {"start"},
    "End or Elapsed": {"end", "elapsed", "elapsedraw"},
    "NNodes": {"nnodes", "allocnodes", "alloctres"},
}
_KNOWN = {"state", "jobname", "timelimit"}.union(*_NEEDED.values())
_FREE_TEXT = ("jobname", "comment", "submitline", "constraints", "workdir")  # these columns may contain the delimiter
_HEADER = re.compile(r'[\w\s|,;"+]+')
_RULER = re.compile(r"-+( -+)+ *")


def is_header(line: str) -> bool:
    return bool(_HEADER.fullmatch(line)) and len(_KNOWN.intersection(re.findall(r"\w+", line.lower()))) >= 2


class Table:
    def __init__(self, source: str, lines: Iterable[tuple[int, str]]) -> None:
        self._source, self._lines = source, iter(lines)
        self._header = next(self._lines)[1]
        self._delimiter = next((each for each in "|\t;," if each in self._header), None)
        self._spans: list[tuple[int, int]] = []
        self.columns = [name.strip(' "').lower() for name in self._header.split(self._delimiter)]
        if missing := [name for name, columns in _NEEDED.items() if columns.isdisjoint(self.columns)]:
            raise UserError(f"{source}: lacks the column{'s' * (len(missing) > 1)} {', '.join(missing)}. {EXPORT}")

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row with its line number. The header may be repeated where exports were joined."""
        for number, line in self._lines:
            if not self._delimiter and _RULER.fullmatch(line):
                self._spans = [dashes.span() for dashes in re.finditer("-+", line)]
            elif line != self._header and any(fields := self._split(line)):
                if len(fields) != len(self.columns):
                    raise self.error(number, f"has {len(fields)} fields, but the header has {len(self.columns)}")
                yield number, dict(zip(self.columns, map(str.strip, fields)))

    def error(self, line_number: int, cause: object) -> UserError:
        return UserError(
            f"{self._source}, line {line_number}: {cause}. If it is the only such line, remove it. {EXPORT}"
        )

    def _split(self, line: str) -> list[str]:
        if not self._delimiter:
            return [line[start:end] for start, end in self._spans] or line.split()
        # sacct adds no quotes, but a job's name may contain one
        may_quote = self._delimiter != "|" or '"' in self._header
        if may_quote and '"' in line and len(line) < csv.field_size_limit():
            return next(csv.reader([line], delimiter=self._delimiter))
        fields = line.split(self._delimiter)
        if (surplus := len(fields) - len(self.columns)) > 0:
            free = [index for index, name in enumerate(self.columns) if name in _FREE_TEXT]
            if len(free) == 1:
                del fields[free[0] : free[0] + surplus]
        return fields
