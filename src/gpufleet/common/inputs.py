"""Read files as people save them. Every reader of a user's file starts here; docs/input-files.md has the limits."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError

MAX_LINE_CHARACTERS = 16 * 2**20
MAX_TEXT_CHARACTERS = 64 * 2**20
MAX_GZIP_RATIO = 500  # logs reach 10 to 50, and one message repeated for ever 300 to 400

_GZIP_BLOCK_BYTES = 8 * 2**20  # less than this may unpack at any ratio
_BLOCK_BYTES = 2**16
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_TEXT = {
    b"\xfd7zXZ\0": "compressed with xz. Unpack it with xzcat",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it with zstdcat",
    b"BZh91AY&SY": "compressed with bzip2. Unpack it with bzcat",
    b"PK\3\4": "a zip archive or an Office document. Unpack it, or save it as plain text",
    b"%PDF-": "a PDF document. Save it as plain text",
    b"{\\rtf": "rich text. Save it as plain text",
    b"LPKSHHRH": "a binary journal. Print it with journalctl --file",
}
_BYTE_ORDER_MARKS = {  # UTF-32's begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Colours and cursor moves, window titles and links, and the choice of a character set.
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-B])")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_JAPANESE = re.compile("[ぁ-ヶ年月日]")
_NOT_ASCII_LINE = re.compile(r"^[\0-\t\v-\x7f]*[^\0-\x7f].*", re.MULTILINE)
_BEFORE_COMMENT = re.compile(r"""(?!\s*[#;])(?:"[^"]*"?|'[^']*'?|(?!\s#)[^"'])*""")
_PROMPT = re.compile(
    r"(?:\(\S+\) )?(?:\[[\w.-]+@[\w.-]+ [^\]]*\][#$]|[\w.-]+@[\w.-]+(?::[~/][^#$]*[#$]| \S+ %)|\$|PS [A-Z]:[^>]*>)"
    r"(?: |$)|```"
)
_BARE_PROMPT_ENDS = ("$", "$ ", "#", "# ", "%", "% ", "> ", "`")  # spares most lines the pattern
# A no-break or full-width space in the indentation or after the first word, or a full-width colon after a key.
_WIDE_SYNTAX = re.compile(r"[ \t]*(?:[-\w.]*[:=]?[ \t]*[\xa0\u3000]|[a-z_][a-z\d_]*\uff1a)", re.ASCII)


def read_lines(path: str | Path) -> Iterator[str]:
    """Stream a log, or standard input for "-", without line ends, byte-order mark, compression or colours.

    The bare prompt or the code fence that ends a paste becomes a blank line.
    """
    with _opened(path) as text:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise UserError(f"{path}: a line is over {MAX_LINE_CHARACTERS:,} characters long. Name a text file.")
            if not line.isascii():
                line = _decoded(line).lstrip("\ufeff")  # `cat` leaves the marks of all its files
            if "\x1b" in line:
                line = _TERMINAL_CODES.sub("", line)
            line = line.strip("\0\n")  # a crash leaves zeros where a log's last block was
            yield "" if line.endswith(_BARE_PROMPT_ENDS) and _PROMPT.fullmatch(line) else line


def read_text(path: str | Path, limit: int | None = None) -> str:
    """The whole of a file of settings. Each character counts here, so what could be misread is refused."""
    limit = limit or MAX_TEXT_CHARACTERS
    with _opened(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise UserError(f"{path}: over {limit:,} characters long. Is it the right file?")
    text = _TERMINAL_CODES.sub("", text)
    _refuse_prompts(path, text)
    if not text.isascii():
        text = _NOT_ASCII_LINE.sub(lambda line: _checked(path, line), text)
    return text if text.endswith("\n") or not text else text + "\n"


def is_prompt(line: str) -> bool:
    """A shell's prompt, with or without a command, or a code fence."""
    return _PROMPT.match(line) is not None


def unlike_plain_text(path: Path) -> str | None:
    """What the readers here put up with, and other programs' readers may not."""
    with _reading(path), path.open("rb") as file:
        start = file.read(_BLOCK_BYTES)
    if start.startswith(_GZIP_MAGIC):
        return "is compressed with gzip"
    if (encoding := _encoding(start)) != "utf-8-sig":
        return f"is saved as {encoding[:6].upper()}"
    return "holds a terminal's colour codes" if b"\x1b" in start else None


class _Blocks(io.RawIOBase):
    """Gives whole blocks even from a pipe, so that a file's start can be looked at."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._ended = stream, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = 0 if self._ended else self._stream.readinto(buffer)  # a terminal would wait for a second Ctrl-D
        self._ended = size < len(buffer)
        return size


class _Metered(_Blocks):
    """Gives little at a time, so that the count stays close to what gzip has used."""

    count = 0

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(memoryview(buffer)[:4096])
        self.count += size
        return size


class _Unpacked(_Blocks):
    def __init__(self, path: str | Path, packed: Any) -> None:
        self._path, self._packed, self._count = path, _Metered(packed), 0
        super().__init__(gzip.GzipFile(fileobj=self._packed, mode="rb"))

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer)
        self._count += size
        if self._count >= max(_GZIP_BLOCK_BYTES, MAX_GZIP_RATIO * self._packed.count):
            raise UserError(
                f"{self._path}: unpacks to over {MAX_GZIP_RATIO} times its size. If that is right, unpack it with zcat."
            )
        return size


@contextmanager
def _opened(path: str | Path) -> Iterator[io.TextIOWrapper]:
    """Bytes that are not UTF-8 come through as surrogates."""
    with _reading(path), ExitStack() as files:
        if str(path) == "-" and sys.stdin is None:
            raise UserError("-: standard input is closed. Pipe something in, or name a file.")
        source = sys.stdin.buffer if str(path) == "-" else files.enter_context(Path(path).open("rb"))
        stream: Any = io.BufferedReader(_Blocks(source), _BLOCK_BYTES)
        if stream.peek().startswith(_GZIP_MAGIC):
            stream = io.BufferedReader(_Unpacked(path, stream), _GZIP_BLOCK_BYTES)
        start = stream.peek()[:_BLOCK_BYTES]
        for magic, cause in _NOT_TEXT.items():
            if start.startswith(magic):
                raise UserError(f"{path}: is {cause}.")
        encoding = _encoding(start)
        yield io.TextIOWrapper(stream, encoding, "surrogateescape" if encoding == "utf-8-sig" else "replace")


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path}: the gzip data is cut off or damaged ({error}). Copy the file again.") from error
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check the path and its permissions.") from error


def _encoding(start: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by ASCII's zero bytes, which are all on one side.
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) / 8, 8 * min(even, odd), 1):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"


def _decoded(line: str) -> str:
    """A line that is not UTF-8 is taken for EUC-JP or Shift-JIS if that gives Japanese. A log may mix them."""
    if not _STRAY_BYTE.search(line):
        return line
    saved = line.encode(errors="surrogateescape")
    for encoding in ("euc_jp", "cp932"):
        with suppress(UnicodeDecodeError):
            if _JAPANESE.search(text := saved.decode(encoding)):
                return text
    return saved.decode(errors="replace")


def _checked(path: str | Path, line: re.Match[str]) -> str:
    """A comment may be in any encoding. A value may not, since a wrong guess would change it."""
    content = _BEFORE_COMMENT.match(line[0])
    if content and _STRAY_BYTE.search(content[0]):
        cause = "is not UTF-8, but perhaps Shift-JIS or Windows-1252. Save the file as UTF-8"
    elif content and content[0].strip() and _WIDE_SYNTAX.match(content[0]):
        cause = "holds a no-break space, or a full-width space or colon. Type an ordinary one"
    else:
        return _decoded(line[0])
    number = line.string.count("\n", 0, line.start()) + 1
    raise UserError(f"{path}, line {number}: {cause}.")


def _refuse_prompts(path: str | Path, text: str) -> None:
    stripped = text.strip()
    for which, line in (("first", stripped.partition("\n")[0]), ("last", stripped.rpartition("\n")[2])):
        if is_prompt(line):
            raise UserError(f"{path}: the {which} line is a shell's prompt or a code fence, pasted along. Remove it.")
