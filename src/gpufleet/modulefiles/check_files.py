"""Check that a version's files are complete and from one release, without running them."""

from __future__ import annotations

import filecmp
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from shlex import quote

from gpufleet.modulefiles import elf, versions
from gpufleet.modulefiles.discover import Installation, incomplete, names_in
from gpufleet.modulefiles.model import BrokenError, Library, RejectedError

_SHARED_OBJECT = re.compile(r".+\.so(?:\.[0-9.]+)?")
# A pattern that starts with a newline is much faster than one that starts with ^.
_DIRECTIVE = re.compile(r"\n[ \t]*#[ \t]*(if|endif)")
_INCLUDE = re.compile(r'\n#include "([\w.-]+\.h)"')
_ARCHIVE = b"!<arch>\n"

Objects = dict[str, elf.SharedObject]  # by file name


def refuse_other_libraries(installation: Installation, library: Library) -> None:
    names = [name for name in _names(installation) if not fnmatchcase(name, library.own_libraries)]
    if not names:
        return
    folder = installation.root
    aside = folder.with_name(f".{folder.name}.all")
    lib, include = (quote(str(aside / path.relative_to(folder))) for path in (installation.lib, installation.include))
    new = quote(str(folder))
    raise RejectedError(
        f"{installation.lib} also holds other libraries, such as {names[0]}, which every program would then get.",
        f"This command publishes {library.title} alone. Run: mv {new} {quote(str(aside))}"
        f" && install -d {new} {new}/lib {new}/include"
        f" && ln -s {lib}/{library.own_libraries} {new}/lib"
        f" && ln -s {include}/{library.own_libraries.removeprefix('lib')} {new}/include",
    )


def shared_objects(installation: Installation, library: Library) -> Objects:
    """Return the shared libraries that programs may open. Raise if one is missing or damaged."""
    if not library.library:
        return {}
    present = [name for name in _names(installation) if (installation.lib / name).is_file()]
    for name in _required(installation, library):
        if not any(_link_of(each) == name for each in present):
            raise BrokenError(incomplete(installation.root, f"{name} is missing"))
    lib = installation.lib.resolve()
    files = {name: (lib / name).resolve() if (lib / name).is_symlink() else lib / name for name in present}
    by_file = {file: _read(file, installation) for file in dict.fromkeys(files.values())}
    objects = {}
    for name, file in files.items():
        if found := by_file[file]:
            objects[name] = found
        elif not name.endswith(".so") or name == installation.shared_object:  # the others may be linker scripts
            raise BrokenError(incomplete(installation.root, f"{name} cannot be opened, as it is not a library"))
    _refuse_missing_links(objects, files, installation, library)
    return {
        name: found
        for name, found in objects.items()
        if not _is_optional(name, library) and (name == found.soname or found.soname not in objects)
    }


def refuse_build_faults(installation: Installation, library: Library) -> None:
    link, wanted = installation.lib / library.library, installation.main_file
    if library.library and not _leads_to(link, wanted):
        raise RejectedError(
            f"no program can be linked until {link} is a link to {wanted.name}.",
            f"Run: ln -sfn {quote(wanted.name)} {quote(str(link))}",
        )
    if library.main_header:
        _refuse_missing_headers(installation, library)
    for file in sorted(installation.lib.glob("lib*.a")) if library.library else ():
        if file.is_file() and not _is_optional(file.name, library) and _is_cut_off_archive(file):
            raise RejectedError(incomplete(installation.root, f"{file.name} is cut off"))


def _leads_to(link: Path, wanted: Path) -> bool:
    """A copy or a linker script is as good as a link."""
    if not link.is_file():
        return False
    if link.samefile(wanted) or filecmp.cmp(link, wanted):
        return True
    with link.open("rb") as file:
        return bool(re.match(rb"[^\0]*\b(?:INPUT|GROUP)\s*\(", file.read(4096)))


def _is_cut_off_archive(file: Path) -> bool:
    """Each member of a static library starts at an even offset, with a 60-byte header that gives its size."""
    with file.open("rb") as stream:
        if not _ARCHIVE.startswith(stream.read(len(_ARCHIVE))):
            return False
        end, size = len(_ARCHIVE), file.stat().st_size
        while end < size:
            stream.seek(end)
            length = stream.read(60)[48:58].strip()
            if not length.isdigit() or end + 60 + int(length) > size:
                return True
            end += 60 + int(length) + int(length) % 2
    return size < len(_ARCHIVE)


def _names(installation: Installation) -> list[str]:
    return sorted(filter(_SHARED_OBJECT.fullmatch, names_in(installation.lib)))


def _link_of(name: str) -> str:
    return f"{name.partition('.so')[0]}.so"


def _required(installation: Installation, library: Library) -> list[str]:
    parts = [part for part in library.parts if (installation.include / f"{part}.h").exists()]
    for release, added in library.parts_since.items():
        since = tuple(versions.order(release)[0])
        if since[:1] == installation.numbers[:1] and since <= installation.numbers:
            parts += added
    names = (f"lib{part}.so" for part in parts)
    return [_link_of(library.library), *(name for name in names if not _is_optional(name, library))]


def _is_optional(name: str, library: Library) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in library.optional)


def _read(file: Path, installation: Installation) -> elf.SharedObject | None:
    try:
        found = elf.read(file, has_banner=file.samefile(installation.main_file))
    except elf.CutOffError as error:
        raise BrokenError(incomplete(installation.root, f"{file.name} is cut off")) from error
    machine = os.uname().machine
    if found and found.machine not in ("", machine):
        raise BrokenError(f"{installation.root} is built for {found.machine}, and this host is {machine}. Replace it.")
    return found


def _refuse_missing_links(
    objects: Objects, files: dict[str, Path], installation: Installation, library: Library
) -> None:
    """A program opens a library by its soname, so a file or link with that name must exist."""
    required = _required(installation, library)
    for name in sorted((name for name in objects if _link_of(name) in required), key=len, reverse=True):
        soname, file = objects[name].soname or name, files[name]
        if soname not in objects:
            raise BrokenError(
                f"no program can start, because the link {soname} is missing.",
                f"Run: ln -sfn {quote(name)} {quote(str(installation.lib / soname))}",
            )
        if name == soname and _link_of(name) != library.library and _is_of_another_release(file.name, installation):
            raise BrokenError(
                f"{installation.lib} mixes releases: {name} is {file.name}, and the rest is {installation.version}. "
                "Unpack the archive again, into an empty folder."
            )
    for link in required[1:] if installation.numbers and not library.parts else ():
        if f"{link}.{installation.numbers[0]}" not in objects:
            raise BrokenError(incomplete(installation.root, f"{link}.{installation.numbers[0]} is missing"))


def _is_of_another_release(name: str, installation: Installation) -> bool:
    numbers = tuple(versions.order(name.partition(".so.")[2])[0])
    return len(installation.numbers) > 2 and len(numbers) > 2 and numbers[:3] != installation.numbers[:3]


def _refuse_missing_headers(installation: Installation, library: Library) -> None:
    """Check the main header, and the library's own headers that it includes."""
    pending, seen = [library.main_header], set()
    while pending:
        header = installation.include / pending.pop()
        if header in seen:
            continue
        seen.add(header)
        if not header.is_file():
            raise _missing_header(header, installation)
        text = header.read_bytes().decode(errors="replace")
        directives = _DIRECTIVE.findall(f"\n{text}")
        if directives.count("if") > directives.count("endif") or not text.strip("\0"):
            raise RejectedError(incomplete(installation.root, f"{header.name} is cut off"))
        included = _INCLUDE.findall(f"\n{text}")
        pending += [name for name in included if name.startswith(Path(library.main_header).stem)]


def _missing_header(header: Path, installation: Installation) -> RejectedError:
    ending = f"_v{installation.version.partition('.')[0]}.h"
    if not header.with_name(header.stem + ending).exists():
        return RejectedError(incomplete(installation.root, f"{header.name} is missing"))
    return RejectedError(
        f"{header} is missing, as in NVIDIA's packages before they are installed.",
        f'Run: cd {quote(str(header.parent))} && for h in *{ending}; do ln -sfn "$h" "${{h%{ending}}}.h"; done',
    )
