"""The real cuDNN and NCCL, from NVIDIA's wheels, laid out as on a site's nodes."""

from __future__ import annotations

import hashlib
import platform
import shutil
import sys
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gpufleet.errors import UserError
from labctl.shell import building, output_of, step
from labctl.state import CACHE, Shape

WHEELS = CACHE / "wheels"


class Library(NamedTuple):
    name: str
    release: str
    sha256: str

    @property
    def version(self) -> str:
        return ".".join(self.release.split(".")[:3])

    @property
    def folder(self) -> Path:
        return CACHE / "libraries" / f"{self.name}-{self.version}"


_EVERY_LAB = (
    Library("cudnn", "8.9.7.29", "adf4f59ed7a1341103822ed8df6e144f4d47ea8b10d9bf0ea0047ba738fd7b02"),
    Library("nccl", "2.22.3", "f9f5e03c00269dee2cd1aa57019f9a024478a74ae6e9b32d5341c849fe6f6302"),
)
_CROWD_TOO = (
    Library("cudnn", "9.2.1.18", "e35de4883e44c964ae4591aa473cbdf3638059187178da22b9d7128e6ff31bfc"),
    Library("nccl", "2.21.5", "8579076d30a8c24988834445f8d633c697d42397e92ffc3f63fa26766d25e0a0"),
)


def exist_for_this_machine() -> bool:
    return platform.machine() == "x86_64"


def libraries_for(shape: Shape) -> tuple[Library, ...]:
    WHEELS.mkdir(parents=True, exist_ok=True)
    if not exist_for_this_machine():
        print("NVIDIA's wheels of cuDNN 8.9.7 and NCCL 2.22.3 are for x86-64 only, so this lab has neither.")
        return ()
    libraries = _EVERY_LAB + _CROWD_TOO if shape.crowd else _EVERY_LAB
    for library in libraries:
        if not library.folder.exists():
            with step(f"Fetching {library.name} {library.version}"), building(library.folder) as folder:
                _unpack(_download(library), folder)
    return libraries


def _download(library: Library) -> Path:
    requirement = f"nvidia-{library.name}-cu12=={library.release}"
    output_of(sys.executable, "-m", "pip", "download", "--no-deps", "--no-cache-dir", "--dest", WHEELS, requirement)
    wheel = next(WHEELS.glob(f"nvidia_{library.name}_cu12-{library.release}-*.whl"))
    with wheel.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != library.sha256:
            wheel.unlink()
            raise UserError(f"{wheel.name} did not have the pinned checksum, and was removed. Run again to refetch it.")
    return wheel


def _unpack(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in map(PurePosixPath, archive.namelist()):
            if member.parent.name in ("include", "lib") and member.suffix != ".py":
                target = folder / member.parent.name / member.name
                target.parent.mkdir(exist_ok=True)
                with archive.open(str(member)) as packed, target.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    for library in list(folder.glob("lib/*.so.*")):
        library.with_suffix("").symlink_to(library.name)
