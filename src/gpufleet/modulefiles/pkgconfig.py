"""Give pkg-config a version's real folders. NCCL's own .pc file names /usr/local, and wheels have no such file."""

from __future__ import annotations

import re
from pathlib import Path

from gpufleet.common.light_typing import NamedTuple
from gpufleet.modulefiles.discover import Installation
from gpufleet.modulefiles.model import Library


class Plan(NamedTuple):
    library: Library  # with the search path that it needs
    text: str = ""  # of gpufleet's .pc file, if the version's own is missing or wrong
    note: str = ""


def folder_for(module: str) -> str:
    """This is in the folder of modulefiles, because gpufleet never changes a library that it did not unpack."""
    return f".gpufleet/pkgconfig/{module}"


def own_file(library: Library, installation: Installation) -> Path:
    return installation.lib / f"pkgconfig/{library.pkg_config}.pc"


def plan(library: Library, installation: Installation, modulefiles: Path) -> Plan:
    if not library.pkg_config:
        return Plan(library)
    file = own_file(library, installation)
    exists = file.is_file()
    if exists and _points_at(installation, file):
        return Plan(library)
    searched = library.prepend.get("PKG_CONFIG_PATH", "").split(":")
    searched = [path for path in searched if path and not (exists and path == "@lib@/pkgconfig")]
    searched.append(str(modulefiles / folder_for(f"{library.name}/{installation.name}")))
    note = f"{file} names other folders, so pkg-config gets a corrected copy." if exists else ""
    library = library._replace(prepend={**library.prepend, "PKG_CONFIG_PATH": ":".join(searched)})
    return Plan(library, text_for(library, installation), note)


def text_for(library: Library, installation: Installation) -> str:
    root, lib, include = (re.sub(r"""[ #"'\\]""", r"\\\g<0>", str(path)) for path in installation[1:4])
    name = library.library.removeprefix("lib").partition(".so")[0]
    return (
        f"prefix={root}\nlibdir={lib}\nincludedir={include}\n\n"
        f"Name: {library.title}\nDescription: {library.description}\nVersion: {installation.version}\n"
        f"Libs: -L${{libdir}} -l{name}\nCflags: -I${{includedir}}\n"
    )


def _points_at(installation: Installation, file: Path) -> bool:
    values = {"pcfiledir": str(file.parent)}
    for name, value in re.findall(r"^(\w+)=(.*?)\s*$", file.read_text(errors="replace"), re.MULTILINE):
        values[name] = re.sub(r"\$\{(\w+)\}|\\(.)", lambda part: part[2] or values.get(part[1], ""), value)
    places = {"libdir": installation.lib, "includedir": installation.include}
    return all(Path(values.get(name, "/")).resolve() == place.resolve() for name, place in places.items())
