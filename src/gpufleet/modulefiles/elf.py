"""Read a shared library's architecture, soname and dependencies from its ELF file, without running it."""

from __future__ import annotations

import mmap
import re
import struct
from pathlib import Path

from gpufleet.common.light_typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER = struct.Struct("<18xH12xQQ6x5H")
_SEGMENT = struct.Struct("<8xQ16xQ")
_SECTION = struct.Struct("<II16xQQI")
_DYNAMIC, _NO_BITS = 6, 8
_NEEDED, _SONAME = 1, 14
_MACHINES = {21: "ppc64le", 62: "x86_64", 183: "aarch64"}
_CUDA_LIBRARY = re.compile(r"lib(?:cudart|cublas|cublasLt|nvrtc)\.so\.([0-9]+)")
_MOST_TEXT_BYTES = 2**21  # NCCL has 0.1 MB of constants, and some parts of cuDNN have hundreds


class CutOffError(Exception):
    pass


class SharedObject(NamedTuple):
    machine: str  # as `uname -m` prints it; empty if it is unknown
    soname: str
    needed: list[str]
    cuda: int


def read(file: Path, has_banner: bool = True) -> SharedObject | None:
    """Return None for another kind of file, such as a linker script. Searching for a version banner is slow."""
    with file.open("rb") as stream:
        start = stream.read(len(_MAGIC))
        if not _MAGIC.startswith(start):
            return None
        try:
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _parse(data, has_banner)
        except (struct.error, ValueError, IndexError) as error:
            raise CutOffError from error


def _parse(data: mmap.mmap, has_banner: bool) -> SharedObject:
    machine, segments_at, sections_at, segment_size, segment_count, section_size, section_count, names_index = (
        _HEADER.unpack_from(data)
    )
    segments = [_SEGMENT.unpack_from(data, segments_at + index * segment_size) for index in range(segment_count)]
    sections = [_SECTION.unpack_from(data, sections_at + index * section_size) for index in range(section_count)]
    # Linkers put the table of sections last, but patchelf adds to the end, as in NVIDIA's wheels.
    ends = [sections_at + section_size * section_count, *(offset + size for offset, size in segments)]
    ends += [offset + size for _, kind, offset, size, _ in sections if kind != _NO_BITS]
    if max(ends) > len(data) or (sections and not any(section[1] for section in sections)):  # or it ends in zeros
        raise CutOffError

    def text(table: int, at: int) -> str:
        start = sections[table][2] + at
        return data[start : data.find(b"\0", start)].decode(errors="replace")

    entries, cuda = [], 0
    for name, kind, offset, size, link in sections:
        if kind == _DYNAMIC:
            pairs = struct.iter_unpack("<qQ", data[offset : offset + size])
            entries = [(tag, text(link, value)) for tag, value in pairs if tag in (_NEEDED, _SONAME)]
        elif has_banner and size < _MOST_TEXT_BYTES and text(names_index, name) == ".rodata":
            found = re.search(rb"\+cuda([0-9]+)\.", data[offset : offset + size])  # NCCL version 2.22.3+cuda12.5
            cuda = int(found[1]) if found else 0
    needed = [name for tag, name in entries if tag == _NEEDED]
    cuda = cuda or next((int(found[1]) for found in map(_CUDA_LIBRARY.match, needed) if found), 0)
    return SharedObject(_MACHINES.get(machine, ""), dict(entries).get(_SONAME, ""), needed, cuda)
