"""Read what a job asks of gpufleet, as in `#SBATCH --comment=gpufleet:restart,hang=10m`."""

from __future__ import annotations

import re
from dataclasses import dataclass

_REQUEST = re.compile(r"(?<![^\s,;])gpufleet:([^\s;]*)")
_HANG = re.compile(r"hang=([1-9][0-9]{0,5})([smh])")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class JobRequest:
    restart: bool = False
    hang_s: int | None = None  # this much silence is a hang, with no other evidence
    problem: str = ""  # about a word that is not understood, and is ignored


def parse_comment(comment: str) -> JobRequest:
    """The comment may have other text too, after or before a space or a semicolon."""
    found = _REQUEST.search(comment)
    words = found[1].split(",") if found else []
    limits = [int(hang[1]) * _SECONDS[hang[2]] for word in words if (hang := _HANG.fullmatch(word))]
    unknown = [word for word in words if word != "restart" and not _HANG.fullmatch(word)]
    problem = (
        f"{unknown[0][:40]!r} in its --comment is not understood. Write gpufleet:restart,hang=10m" if unknown else ""
    )
    return JobRequest("restart" in words, limits[-1] if limits else None, problem)
