"""The envelope of the files that gpufleet keeps: JSON that says what it is and which version."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from gpufleet.common.files import write_atomically
from gpufleet.common.structured import read_json
from gpufleet.errors import UserError

Content = TypeVar("Content")


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    def load(self, path: Path, build: Callable[[Any], Content]) -> Content:
        """`build` turns the JSON into objects. Whatever it trips over means that the file is damaged."""
        try:
            document = read_json(path)
            if document["format"] != self.name:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] > self.version:
                raise UserError(
                    f"{path}: {self.name} version {document['version']} is newer than this gpufleet reads "
                    f"({self.version}). Upgrade gpufleet."
                )
            return build(document)
        except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UserError(
                f"{path}: damaged, or not a {self.name} file ({cause}). Restore it, or move it away."
            ) from error

    def save(self, path: Path, content: Mapping[str, Any]) -> None:
        document = {"format": self.name, "version": self.version, **content}
        try:
            write_atomically(path, json.dumps(document, indent=1) + "\n")
        except OSError as error:
            raise UserError(f"{path}: cannot be written: {error.strerror}. Check its folder.") from error
