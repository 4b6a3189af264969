"""Set up standard output: verdicts are in colour on a terminal, and plain text anywhere else."""

from __future__ import annotations

import io
import os
import re
import sys

_RED, _GREEN, _YELLOW, _MAGENTA = "1;31", "32", "33", "35"
_COLOURS = {
    "ok": _GREEN,
    **dict.fromkeys(("warn", "suspect", "slow link"), _YELLOW),
    **dict.fromkeys(("unknown", "untested"), _MAGENTA),
    **dict.fromkeys(("fail", "bad", "bad link"), _RED),
}
# A verdict begins its line. Evidence is indented further.
_VERDICT = re.compile(rf"^( {{0,2}})({'|'.join(_COLOURS)})(?=: |  )", re.MULTILINE)


class _Coloured(io.TextIOWrapper):
    def write(self, text: str) -> int:
        super().write(_VERDICT.sub(lambda found: f"{found[1]}\x1b[{_COLOURS[found[2]]}m{found[2]}\x1b[0m", text))
        return len(text)


def prepare() -> None:
    if sys.stdout is None:  # closed by a caller that wants only the exit code
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"))
    if sys.stderr is None:  # print would use standard output instead
        sys.stderr = io.TextIOWrapper(io.FileIO(os.devnull, "w"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM", "dumb") != "dumb":
            encoding = sys.stdout.encoding
            sys.stdout = _Coloured(sys.stdout.detach(), encoding, line_buffering=True)
        sys.stdout.reconfigure(errors="replace")  # logs hold characters that an ASCII locale lacks


def abandon() -> None:
    """Discard the output that could not be written. Otherwise Python reports the error again when it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
