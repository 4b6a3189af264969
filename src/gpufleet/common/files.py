"""Read and write whole files. After a crash or on a full disk, a file has its old content or its new, never a part."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpufleet.errors import UserError

_CHUNK_BYTES = 65536


@contextmanager
def explained(problem: str, advice: str) -> Iterator[None]:
    """Turn an OSError into a message, with the system's cause between `problem` and `advice`."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{problem}: {error.strerror}. {advice}") from error


def text_of(path: Path) -> str:
    """Empty for a missing file. Bytes that are not UTF-8 survive being written back."""
    return path.read_text("utf-8", "surrogateescape") if path.exists() else ""


def bytes_of(path: str | Path) -> bytes:
    """Like Path.read_bytes, at a third of the cost, for the hundreds of small files that the agent reads."""
    descriptor, content = os.open(path, os.O_RDONLY), b""
    try:
        while chunk := os.read(descriptor, _CHUNK_BYTES):
            content += chunk
        return content
    finally:
        os.close(descriptor)


def names_in(folder: str | Path) -> list[str]:
    """Sorted. Empty for a folder that is missing or cannot be read."""
    with suppress(OSError):
        return sorted(os.listdir(folder))  # noqa: PTH208 (a third of the CPU that iterdir needs)
    return []


def write_atomically(
    path: Path, content: str | bytes, mode: int = 0o644, owner: tuple[int, int] | None = None, sync: bool = True
) -> None:
    """`owner` is a uid and a gid. The temporary file is hidden, and its name is unique even on a shared folder.

    Without `sync` it does not wait for the disk, so a crash may leave the file empty.
    """
    import tempfile  # slow to import, and many runs only read

    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            if owner:
                os.fchown(descriptor, *owner)
            os.fchmod(descriptor, mode)
            if sync:
                os.fsync(descriptor)
        Path(temporary).replace(path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def write_output(path: Path, content: str, inputs: Iterable[str], mode: int = 0o644) -> None:
    """Write or replace a file that the user named. Refuse to overwrite one of the command's input files."""
    with explained(f"{path}: cannot be written", "Check its folder."):
        if path.exists() and any(map(path.samefile, filter(os.path.exists, inputs))):
            raise UserError(f"{path}: is an input file, and would be overwritten. Choose another name.")
        if path.exists() and not path.is_file():  # like /dev/stdout, which must not be replaced
            path.write_bytes(content.encode(errors="replace"))
        else:
            write_atomically(path.resolve(), content.encode(errors="replace"), mode)


def last_written(paths: Iterable[str | Path]) -> float:
    """When the newest of these files was written, or 0 if none exists."""
    return max((path.stat().st_mtime for path in map(Path, paths) if path.exists()), default=0)
