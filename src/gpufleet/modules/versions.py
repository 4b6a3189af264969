"""Version names, and the version that a header declares."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpufleet.modules.model import Library

# What both module tools take for a plain version: @, :, = and spaces all have a meaning to them.
NAME = re.compile(r"[0-9][A-Za-z0-9._+-]*")


def order(name: str) -> tuple[list[int], str]:
    """Sorts 9.2.0 before 9.10.0."""
    return [int(number) for number in re.findall(r"[0-9]+", re.split(r"[^0-9.]", name)[0])], name


def begins_with(name: str, version: str) -> bool:
    """9.1.1.17 and 9.1.1-cuda12 begin with 9.1.1, and 9.1.10 does not."""
    return name.startswith(version) and not name[len(version) :][:1].isdigit()


def declared_in(header: str, library: Library) -> tuple[int, ...] | None:
    numbers = []
    for macro in library.version_macros:
        value = _definition(header, macro)
        if value and not value.isdigit():  # TensorRT defines its version through a second macro
            value = _definition(header, value)
        if not value.isdigit():
            return None
        numbers.append(int(value))
    if len(numbers) == 1 and library.version_weights:  # CUDA has one macro, such as 12040
        return _decode(numbers[0], library.version_weights[0])
    return tuple(numbers)


def codes(numbers: Sequence[int], library: Library) -> set[int]:
    """What the library's own function may answer for this version."""
    return {sum(number * weight for number, weight in zip(numbers, weights)) for weights in library.version_weights}


def _definition(header: str, macro: str) -> str:
    match = re.search(rf"#[ \t]*define[ \t]+{macro}[ \t]+\(?(\w{{1,64}})", header, re.ASCII)
    return match[1] if match else ""


def _decode(code: int, weights: Sequence[int]) -> tuple[int, ...]:
    numbers = []
    for weight in weights:
        number, code = divmod(code, weight)
        numbers.append(number)
    return tuple(numbers)
