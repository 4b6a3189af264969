"""Parse and compare version names, and read the version that a header declares."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpufleet.modulefiles.model import Library

# A version name that both module tools accept. @, :, = and spaces have a special meaning to them.
NAME = re.compile(r"[0-9][A-Za-z0-9._+-]*")
_DEFINITION = re.compile(r"#[ \t]*define[ \t]+(\w+)[ \t]+\(?(\w{1,64})", re.ASCII)
_ARCHITECTURES = {"x86_64": "x86_64", "x64": "x86_64", "aarch64": "aarch64", "sbsa": "aarch64", "ppc64le": "ppc64le"}


def of_folder(folder: str, library: str) -> str:
    """Return the module's version, or "" for a name like `latest`. Environment Modules reads a + as a variant."""
    if folder[0].isdigit():
        return folder.replace("+", "-")
    # cuDNN up to 8.2 was cudnn-11.2-linux-x64-v8.1.1.33, with CUDA's release first.
    name = re.sub(r"-(?:cuda)?([0-9.]+)-linux-\w+-v([0-9.]+)$", r"-\2_cuda\1", folder)
    nvidias = rf"(?:(?:lib)?{library}[-_](?:linux-\w+-)?v?|v)([0-9]+\.[0-9.]*[0-9](?:-[0-9]+)?)(?:[-_+](cuda[0-9.]+))?"
    found = re.fullmatch(rf"{nvidias}(?:_(?:{'|'.join(_ARCHITECTURES)}))?(?:-archive)?", name, re.IGNORECASE)
    return "-".join(filter(None, found.groups())) if found else ""


def architecture_in(name: str) -> str:
    return next((machine for word, machine in _ARCHITECTURES.items() if word in name), "")


def cuda_in(name: str) -> int:
    """12 for 9.2.0-cuda12, 2.22.3-cuda12.5 and 9.2.0+cu121."""
    found = re.search(r"(?<![a-z])cu(?:da)?[-_]?(1[0-9]|[7-9])", name.lower())
    return int(found[1]) if found else 0


def is_prerelease(name: str) -> bool:
    return bool(re.search(r"(?<![a-z])(?:rc|alpha|beta|pre|preview|dev|nightly|test)(?![a-z])", name.lower()))


def order(name: str) -> tuple[list[int], str]:
    """Sorts 9.2.0 before 9.10.0."""
    return [int(number) for number in re.findall(r"[0-9]+", re.split(r"[^0-9.]", name)[0])], name


def fits(name: str, version: str) -> bool:
    """Whether a folder of that name may hold the version: 9.3, 9.3.0 and 9.3.0.75-cuda12 may all hold 9.3.0."""
    return begins_with(name, version) or begins_with(version, ".".join(map(str, order(name)[0])))


def begins_with(name: str, version: str) -> bool:
    """9.1.1.17 and 9.1.1-cuda12 begin with 9.1.1, and 9.1.10 does not."""
    return name.startswith(version) and not name[len(version) :][:1].isdigit()


def declared_in(header: str, library: Library) -> tuple[int, ...] | None:
    numbers = []
    definitions = dict(reversed(_DEFINITION.findall(header)))  # the first one counts
    for macro in library.version_macros:
        value = definitions.get(macro, "")
        if value and not value.isdigit():  # TensorRT defines its version through a second macro
            value = definitions.get(value, "")
        if not value.isdigit():
            return None
        numbers.append(int(value))
    if len(numbers) == 1 and library.version_weights:  # CUDA has one macro, such as 12040
        return _decode(numbers[0], library.version_weights[0])
    return tuple(numbers)


def codes(numbers: Sequence[int], library: Library) -> set[int]:
    """Return the numbers that the library's version function may return for this version."""
    return {sum(number * weight for number, weight in zip(numbers, weights)) for weights in library.version_weights}


def _decode(code: int, weights: Sequence[int]) -> tuple[int, ...]:
    numbers = []
    for weight in weights:
        number, code = divmod(code, weight)
        numbers.append(number)
    return tuple(numbers)
