"""Read a user's log or settings file as text. docs/input-files.md lists the formats and the limits."""

from __future__ import annotations

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from gpufleet.common.patterns import on_first_use
from gpufleet.errors import UserError

MAX_LINE_CHARACTERS = 16 * 2**20
MAX_TEXT_CHARACTERS = 64 * 2**20
MAX_GZIP_RATIO = 500  # logs reach 10 to 50, and a log that repeats one message 300 to 400
GZIP_MAGIC = b"\x1f\x8b"

_GZIP_BLOCK_BYTES = 8 * 2**20  # less than this may unpack at any ratio
_BLOCK_SIZE = 2**16
_NOT_TEXT = {
    b"\xfd7zXZ\0": "compressed with xz. Unpack it with xzcat",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it with zstdcat",
    b"BZh91AY&SY": "compressed with bzip2. Unpack it with bzcat",
    b"PK\3\4": "a zip archive or an Office document. Unpack it, or save it as plain text",
    b"%PDF-": "a PDF document. Save it as plain text",
    b"{\\rtf": "rich text. Save it as plain text",
    b"LPKSHHRH": "a binary journal. Print it with journalctl --file",
}
# Colours and cursor moves, window titles and links, and the choice of a character set.
_TERMINAL_CODES = on_first_use(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-B])")
_BEFORE_COMMENT = on_first_use(r"""(?!\s*[#;])(?:"[^"]*"?|'[^']*'?|(?!\s#)[^"'])*""")
_PROMPT = on_first_use(
    r"(?:\(\S+\) )?(?:\[[\w.-]+@[\w.-]+ [^\]]*\][#$]|[\w.-]+@[\w.-]+(?::[~/][^#$]*[#$]| \S+ %)|\$|PS [A-Z]:[^>]*>)"
    r"(?: |$)|```"
)
# Two quick tests, so that few lines are matched against _PROMPT.
_PROMPT_CHARACTERS = "@$>`"
_PROMPT_ENDS = ("$", "$ ", "#", "# ", "%", "% ", "> ", "`")
# A no-break or full-width space in the indentation or after the first word, or a full-width colon after a key.
_WIDE_SYNTAX = on_first_use(r"[ \t]*(?:[-\w.]*[:=]?[ \t]*[\xa0\u3000]|[a-z_][a-z\d_]*\uff1a)", re.ASCII)


def read_lines(path: str | Path) -> Iterator[str]:
    """Stream a log, or standard input for "-", without line ends, byte-order mark, compression or colours.

    A line that holds only a shell prompt or a code fence becomes a blank line.
    """
    return chain.from_iterable(_read_blocks(path))


def read_text(path: str | Path, limit: int | None = None) -> str:
    """Read a whole settings file. Every character matters here, so refuse anything that could be misread."""
    limit = limit or MAX_TEXT_CHARACTERS
    with _open_text(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise UserError(f"{path}: over {limit:,} characters long. Is it the right file?")
    text = _TERMINAL_CODES.sub("", text)
    _refuse_prompts(path, text)
    if not text.isascii():
        _refuse_wrong_characters(path, text)
    return text if text.endswith("\n") or not text else text + "\n"


def is_prompt(line: str) -> bool:
    """Whether the line is a shell prompt, with or without a command, or a code fence."""
    return _PROMPT.match(line) is not None


def _read_blocks(path: str | Path) -> Iterator[list[str]]:
    """Cleaning many lines at once is several times as fast as cleaning each line."""
    with _open_text(path) as file:
        while block := file.read(_BLOCK_SIZE):
            rest_of_line = file.readline(MAX_LINE_CHARACTERS)
            lines = _clean_lines((block + rest_of_line).removesuffix("\n"))
            if len(rest_of_line) == MAX_LINE_CHARACTERS:
                yield lines[:-1]
                raise UserError(f"{path}: a line is over {MAX_LINE_CHARACTERS:,} characters long. Name a text file.")
            yield lines


def _clean_lines(block: str) -> list[str]:
    lines = (_TERMINAL_CODES.sub("", block) if "\x1b" in block else block).split("\n")
    if "\0" in block or "\ufeff" in block:  # a crash leaves zeros, and `cat` keeps each file's byte-order mark
        lines = [line.strip("\0\ufeff") for line in lines]
    if any(character in block for character in _PROMPT_CHARACTERS):
        lines = ["" if line.endswith(_PROMPT_ENDS) and _PROMPT.fullmatch(line) else line for line in lines]
    return lines


@contextmanager
def _open_text(path: str | Path) -> Iterator[io.TextIOWrapper]:
    if str(path) == "-" and sys.stdin is None:
        raise UserError("-: standard input is closed. Pipe something in, or name a file.")
    try:
        with ExitStack() as files:
            source = sys.stdin.buffer if str(path) == "-" else files.enter_context(Path(path).open("rb"))
            stream: Any = io.BufferedReader(_BlockReader(source, _BLOCK_SIZE), _BLOCK_SIZE)
            if stream.peek().startswith(GZIP_MAGIC):
                stream = io.BufferedReader(_GzipReader(path, stream), _GZIP_BLOCK_BYTES)
            head = stream.peek()
            for magic, cause in _NOT_TEXT.items():
                if head.startswith(magic):
                    raise UserError(f"{path}: is {cause}.")
            is_truncated_log = head.startswith(b"\0\0\0\0")  # its zeros would look like UTF-32
            yield io.TextIOWrapper(stream, "utf-8" if is_truncated_log else json.detect_encoding(head), "replace")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path}: the gzip data is cut off or damaged ({error}). Copy the file again.") from error
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check the path and its permissions.") from error


class _BlockReader(io.RawIOBase):
    """Counts the bytes, and reads whole blocks even from a pipe, so that `peek` shows the start of the file."""

    def __init__(self, stream: Any, block_bytes: int) -> None:
        self._stream, self._block_bytes = stream, block_bytes
        self._has_ended = False  # a terminal would wait for a second Ctrl-D
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = memoryview(buffer)[: self._block_bytes]
        size: int = 0 if self._has_ended else self._stream.readinto(block)
        self._has_ended = size < len(block)
        self.count += size
        return size


class _GzipReader(_BlockReader):
    def __init__(self, path: str | Path, packed: Any) -> None:
        self._path = path
        self._packed = _BlockReader(packed, 512)  # small blocks keep the count close to what gzip has unpacked
        super().__init__(gzip.GzipFile(fileobj=self._packed, mode="rb"), _GZIP_BLOCK_BYTES)

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer)
        if self.count >= max(_GZIP_BLOCK_BYTES, MAX_GZIP_RATIO * self._packed.count):
            raise UserError(
                f"{self._path}: unpacks to over {MAX_GZIP_RATIO} times its size. If that is right, unpack it with zcat."
            )
        return size


def _refuse_wrong_characters(path: str | Path, text: str) -> None:
    """A comment may hold any character."""
    for number, line in enumerate(text.split("\n"), 1):
        content = None if line.isascii() else _BEFORE_COMMENT.match(line)
        if content and "\ufffd" in content[0]:  # the decoder's replacement mark
            raise UserError(f"{path}, line {number}: is not UTF-8. Save the file as UTF-8, and check that line.")
        if content and content[0].strip() and _WIDE_SYNTAX.match(content[0]):
            raise UserError(
                f"{path}, line {number}: holds a no-break space, or a full-width space or colon. Type an ordinary one."
            )


def _refuse_prompts(path: str | Path, text: str) -> None:
    stripped = text.strip()
    for which, line in (("first", stripped.partition("\n")[0]), ("last", stripped.rpartition("\n")[2])):
        if is_prompt(line):
            raise UserError(f"{path}: the {which} line is a shell's prompt or a code fence. Remove that line.")
