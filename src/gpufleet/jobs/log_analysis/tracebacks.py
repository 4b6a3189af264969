"""Read the Python traceback above an error."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from gpufleet.jobs.log_analysis.line_origin import label_of

TRACEBACK = "Traceback (most recent call last):"

_FRAME = re.compile(r'File "(?P<file>[^"\n]{1,500})", line (?P<line>\d+), in (?P<function>\S+)')
_LIBRARY = re.compile(  # the frameworks by name too, since `pip install --target` puts them anywhere
    r"^<|/(?:site|dist)-packages/|/lib(?:64)?/python3|/torch/(?:autograd|cuda|distributed|nn|optim|utils)/"
    r"|/tensorflow/python/|/keras/src/|/[Ll]ib/multiprocessing/"
)
_EXCEPTION = re.compile(r"(?:Error|Exception)(?:: |:?$)")
_RUNPY = "_run_module_as_main"
_OUTERMOST = ("<module>", _RUNPY, "_bootstrap")  # a caught error's traceback ends below these
_IGNORED = re.compile("Exception ignored |--- Logging error ---")
_CHAINED = re.compile("another exception occurred|cause of the following exception|Error: Caught |following error:")
_MAX_LINES_OF_A_FRAME = 8


class Traceback(NamedTuple):
    text: str = ""  # empty where the error has none
    is_uncaught: bool = False
    is_fatal: bool = False  # certainly uncaught: a script may catch an error in <module>, but `python -m` cannot
    is_ignored: bool = False  # by Python itself, as in a finalizer
    is_chained: bool = False  # to the error above it
    own_frame: str = ""  # the deepest frame in the user's own code


def traceback_of(error: str, above: Iterator[str]) -> Traceback:
    """`above` gives the nearest line first. In pasted text, the top of the traceback may be missing."""
    lines: list[str] = []
    frames: list[tuple[re.Match[str], str]] = []
    since_frame, heading = 0, ""
    for line in chain([error], above):
        if TRACEBACK in line:
            heading = next(above, "")
            break
        if frame := _FRAME.search(line):
            frames.append((frame, lines[-1] if since_frame > (not frames) else ""))
            since_frame = 0
        elif since_frame > _MAX_LINES_OF_A_FRAME or (lines and _EXCEPTION.search(line)):
            break
        else:
            since_frame += 1
        lines.append(line)
    outermost = frames[-1][0]["function"] if frames else ""
    own = (frame for frame in frames if not _LIBRARY.search(frame[0]["file"].replace("\\", "/")))
    return Traceback(
        text="\n".join(reversed(lines[1:]))[-2000:] if frames else "",
        is_uncaught=outermost in _OUTERMOST,
        is_fatal=outermost == _RUNPY,
        is_ignored=bool(_IGNORED.search(heading)),
        is_chained=bool(_CHAINED.search(heading)),
        own_frame=next((_describe_frame(*frame) for frame in own), ""),
    )


def _describe_frame(frame: re.Match[str], code: str) -> str:
    code = code.strip().removeprefix(label_of(code)).strip()
    return f"raised from {frame['file']}, line {frame['line']}: {code}".removesuffix(": ")
