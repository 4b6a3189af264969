"""Hold a few thousand lines of a log. Searching them as one text is much faster than line by line."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate

from gpufleet.jobs.log_analysis.line_origin import label_of
from gpufleet.jobs.log_analysis.patterns import Pattern, Vocabulary

_KEPT_LINES = 300  # repeated in the next block, enough for a deep traceback
_KEPT_CHARACTERS = 32_000
_LONGEST_MATCH_LINES = 20


class LineBlock:
    """It starts with the previous block's last lines. An `index` counts in the block, and a `number` in the run."""

    def __init__(self, new: list[str], before: LineBlock | None = None) -> None:
        kept = before._end() if before else []
        self.lines = kept + new
        self.first_number: int = before.first_number + len(before.lines) - len(kept) if before else 1
        self.last_number = self.first_number + len(self.lines) - 1
        self._text = "\n".join(self.lines) + "\n"
        self._starts = list(accumulate([len(line) + 1 for line in self.lines], initial=0))
        self._new_start = self._starts[len(kept)]
        self._search_start = self._starts[max(0, len(kept) - _LONGEST_MATCH_LINES)]
        self.vocabulary = Vocabulary(self._text[self._search_start :])

    def matches(self, pattern: Pattern, from_number: int = 0) -> Iterator[re.Match[str]]:
        """The matches that end in the new lines. The previous block has found the others."""
        if pattern.may_match(self.vocabulary):
            start = max(self._search_start, self._starts[max(0, from_number - self.first_number)])
            for match in pattern.regex.finditer(self._text, start):
                if match.end() > self._new_start:
                    yield match

    def index_of(self, match: re.Match[str]) -> int:
        return bisect(self._starts, match.start()) - 1

    def quote(self, index: int, match: re.Match[str]) -> str:
        """The line. If the match is far into a long line, its start is cut off."""
        column = match.start() - self._starts[index]
        return self.lines[index][column - 100 if column > 250 else 0 :][:400].strip()

    def above(self, index: int) -> Iterator[str]:
        """The earlier lines with the same label, which the same process wrote. The nearest comes first."""
        label = label_of(self.lines[index])
        for line in reversed(self.lines[max(0, index - _KEPT_LINES) : index]):
            if label in line and label_of(line) == label and line.strip() != label:
                yield line

    def _end(self) -> list[str]:
        first = bisect(self._starts, len(self._text) - _KEPT_CHARACTERS - 1)
        return self.lines[first:][-_KEPT_LINES:]
