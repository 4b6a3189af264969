"""Read files as people save them. Every reader of a user's file starts here."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError

MAX_LINE_CHARACTERS = 16 * 2**20
MAX_TEXT_CHARACTERS = 64 * 2**20

_GZIP_MAGIC = b"\x1f\x8b"
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def read_lines(path: str | Path) -> Iterator[str]:
    """Stream a file, or standard input for "-", without line ends, byte-order mark, compression or colours."""
    try:
        with ExitStack() as files:
            raw: Any = sys.stdin.buffer if str(path) == "-" else files.enter_context(Path(path).open("rb"))
            if raw.peek(2).startswith(_GZIP_MAGIC):
                raw = files.enter_context(gzip.open(raw))
            text = io.TextIOWrapper(raw, encoding=_encoding(raw.peek(4)[:4]), errors="replace")
            files.callback(text.detach)
            while line := text.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise UserError(f"{path}: a line is over {MAX_LINE_CHARACTERS:,} characters long. Is it text?")
                yield (_TERMINAL_CODES.sub("", line) if "\x1b" in line else line).rstrip("\n")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path}: the gzip data is cut off or damaged ({error}). Copy the file again.") from error
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check the path and its permissions.") from error


def read_text(path: str | Path) -> str:
    """The whole of a file that must be parsed in one piece."""
    lines, size = [], 0
    for line in read_lines(path):
        size += len(line) + 1
        if size > MAX_TEXT_CHARACTERS:
            raise UserError(f"{path}: over {MAX_TEXT_CHARACTERS:,} characters long. Is it the right file?")
        lines.append(line + "\n")
    return "".join(lines)


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = [byte == 0 for byte in start]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    if zeros == [True, False, True, False]:
        return "utf-16-be"
    return "utf-8-sig"
