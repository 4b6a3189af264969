"""Write a file that the user named on the command line."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from gpufleet.common.files import write_atomically
from gpufleet.errors import UserError


def write_output(path: Path, content: str, inputs: Iterable[str]) -> None:
    """Refuses to overwrite one of the command's input files."""
    try:
        if path.exists() and any(map(path.samefile, filter(os.path.exists, inputs))):
            raise UserError(f"{path}: is an input file, and would be overwritten. Choose another name.")
        if path.exists() and not path.is_file():  # like /dev/stdout, which must not be replaced
            path.write_bytes(content.encode(errors="replace"))
        else:
            write_atomically(path.resolve(), content.encode(errors="replace"))
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror}. Check its folder.") from error
