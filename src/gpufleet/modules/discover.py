"""Look at a library's folder on this host, and refuse one that is mislabelled or half copied."""

from __future__ import annotations

import os
import stat
import struct
from pathlib import Path
from typing import NamedTuple

from gpufleet.errors import UserError
from gpufleet.modules import versions
from gpufleet.modules.model import Library

_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_ELF_SECTION_TABLE = struct.Struct("<40xQ10xHH2x")  # offset, size of an entry, number of entries


class AliasError(UserError):
    """A link such as 9 -> 9.2.0, which is a convenience and not a fault."""


class Installation(NamedTuple):
    root: Path
    lib: Path
    include: Path
    numbers: tuple[int, ...]  # from the header; empty where the catalogue names none
    shared_object: str  # the name that programs ask the loader for

    @property
    def version(self) -> str:
        return ".".join(map(str, self.numbers)) or self.root.name


def names_in(folder: Path) -> list[str]:
    """Without hidden files and editors' backups, as the module tools see a folder."""
    try:
        names = [path.name for path in folder.iterdir()]
    except FileNotFoundError:
        return []
    return sorted((name for name in names if not name.startswith(".") and not name.endswith("~")), key=versions.order)


def inspect(root: Path, library: Library) -> Installation:
    if not versions.NAME.fullmatch(root.name):
        raise UserError(f"{root}: a version's name may hold only letters, digits and . _ + -. Rename the folder.")
    if not root.is_dir():
        raise UserError(f"{root} does not exist. Install it, or take it out of modulefiles_versions.")
    include = root / library.include_folder
    numbers = _header_version(root, include, library) if library.headers else ()
    installation = Installation(root, _lib_folder(root, library), include, numbers, "")
    if not versions.begins_with(root.name, installation.version):
        is_alias = root.is_symlink() and versions.begins_with(installation.version, root.name)
        raise (AliasError if is_alias else UserError)(f"{root} holds {library.title} {installation.version}.")
    if not library.library:
        return installation
    files = _shared_objects(installation, library.library)
    parts = [f"lib{part}.so" for part in library.parts if (include / f"{part}.h").exists()]
    for file in {file.resolve() for file in files}.union(*(_shared_objects(installation, part) for part in parts)):
        if _is_cut_off(file):
            raise _incomplete(root, f"{file.name} is cut off")
    return installation._replace(shared_object=_soname([file.name for file in files], library.library, numbers))


def advice(installation: Installation, library: Library) -> str:
    """What loads well for root, and still fails for a user or a build."""
    lib = installation.lib
    for path in (installation.root, lib, lib / installation.shared_object):
        if not path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
            return f"Only its owner can read {path}. Run: chmod -R a+rX {installation.root}"
    if library.library and not (lib / library.library).exists():
        return f"Linking will fail until {lib / library.library} is a link to {installation.shared_object}."
    return ""


def _header_version(root: Path, include: Path, library: Library) -> tuple[int, ...]:
    for pattern in library.headers:
        for header in sorted(include.glob(pattern)):
            if numbers := versions.declared_in(header.read_bytes().decode(errors="replace"), library):
                return numbers
    raise _incomplete(root, f"no {library.include_folder}/{library.headers[0]} gives its version")


def _lib_folder(root: Path, library: Library) -> Path:
    for name in library.lib_folders:
        if any((root / name).glob(f"{library.library}*")):
            return root / name
    raise _incomplete(root, f"there is no {library.library or 'file'} in {' or '.join(library.lib_folders)}")


def _shared_objects(installation: Installation, name: str) -> list[Path]:
    files = [file for file in installation.lib.glob(f"{name}*") if file.exists()]
    if not files:
        raise _incomplete(installation.root, f"{name} is missing")
    # A copy that dropped the links opens by its full name, which no program asks for.
    if len(installation.numbers) > 2 and {file.name for file in files} - {name} == {f"{name}.{installation.version}"}:
        raise _incomplete(installation.root, f"the link {name}.{installation.numbers[0]} is missing")
    return files


def _soname(names: list[str], unversioned: str, numbers: tuple[int, ...]) -> str:
    """Programs ask for libnccl.so.2, not for libnccl.so or libnccl.so.2.22.3."""
    if numbers and (by_major := f"{unversioned}.{numbers[0]}") in names:
        return by_major
    return min(names, key=lambda name: (name == unversioned, len(name), name))


def _is_cut_off(file: Path) -> bool:
    """Linkers put the section table last, so a copy that stopped early ends before it."""
    with file.open("rb") as stream:
        header = stream.read(_ELF_SECTION_TABLE.size)
        size = os.fstat(stream.fileno()).st_size
    if not header.startswith(_ELF64_LITTLE_ENDIAN[: len(header)]):
        return False  # such as a linker script
    if len(header) < _ELF_SECTION_TABLE.size:
        return True
    offset, entry_size, entries = _ELF_SECTION_TABLE.unpack(header)
    return bool(size < offset + entry_size * entries)


def _incomplete(root: Path, cause: str) -> UserError:
    return UserError(f"{root} is incomplete: {cause}. Copy it again, or remove it.")
